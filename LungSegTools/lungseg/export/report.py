"""report.html: one page that needs no other file and says nothing of who the patient is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import jinja2

from lungseg import __version__
from lungseg.bronchi.measures import Measure
from lungseg.bronchi.planning.result import OPTION_COLUMNS, Plan
from lungseg.export.fissure_figures import fissure_figures
from lungseg.export.plan_figures import plan_figures
from lungseg.export.review_state import bronchus_remark, is_doubtful, review_summary
from lungseg.export.sections import overview_sections
from lungseg.export.surfaces import airway_surfaces, lung_surfaces
from lungseg.export.vessel_figures import vessel_figures
from lungseg.imaging import anatomy
from lungseg.imaging.volume import Volume

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

# A later plan replaces what lies between these, and leaves the rest of the page alone.
_PLAN_START, _PLAN_END = "<!-- plan -->", "<!-- end of plan -->"
_TITLES = {
    "segments": "Pulmonary segments",
    "lobes": "Lungs and lobes",
    "lungs": "Lungs",
    "bronchi": "Bronchial tree",
    "airways": "Airways",
}


@dataclass(frozen=True)
class _Row:
    measure: Measure
    title: str
    remark: str = ""
    is_doubtful: bool = False


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("lungseg.export"), autoescape=True, trim_blocks=True
    )


def render_report(
    masks: Mapping[str, Volume],
    measures: Sequence[Measure],
    *,
    ct: Volume | None = None,
    case: "Case | None" = None,
    plan: Plan | None = None,
    acquisition: str = "",
    models: Mapping[str, str],
    warnings: Sequence[str],
) -> str:
    """The page for whichever label maps there are. With a `case` it tells of the names and their review."""
    shown = next(kind for kind in _TITLES if kind in masks)
    tree = next((kind for kind in ("bronchi", "airways") if kind in masks), None)
    has_lungs = shown not in ("bronchi", "airways")
    galleries = [
        (f"{_TITLES[shown]} from outside", lung_surfaces(masks[shown], shown) if has_lungs else [], 4),
        (_TITLES[tree or "airways"], airway_surfaces(masks[tree], tree) if tree else [], 3),
        (
            "Arteries (blue), veins (red) and vessels of unsure kind (mauve)",
            vessel_figures(case) if case else [],
            3,
        ),
        ("Fissures: seen on the CT (blue) and inferred (hatched)", fissure_figures(case) if case else [], 3),
        ("Sections", overview_sections(masks, shown, ct) if has_lungs or ct else [], 3),
    ]
    page = _templates().get_template("report.html")
    return page.render(
        title=_TITLES[shown],
        version=__version__,
        facts=list(_facts(masks[shown], case, acquisition, models)),
        warnings=warnings,
        plan=_plan_section(plan, ct) if plan else "",
        plan_start=_PLAN_START,
        plan_end=_PLAN_END,
        rows=list(_rows(measures, case, shown)),
        shown=shown,
        has_volumes=shown != "bronchi",
        has_density=ct is not None and has_lungs,
        lacks_density=any(
            ct is not None
            and m.kind != "airways"
            and m.volume_ml
            and None in (m.mean_hu, m.laa950_percent, m.perc15_hu, m.parenchyma_ml)
            for m in measures
        ),
        has_vessels=any(m.artery_ml is not None for m in measures),
        has_names=case is not None,
        galleries=galleries,
    )


def with_plan(page: str, plan: Plan, ct: Volume | None) -> str:
    """A rendered report with `plan` in place of its earlier plan, if it had one."""
    before, _, rest = page.partition(_PLAN_START)
    return before + _PLAN_START + _plan_section(plan, ct) + _PLAN_END + rest.partition(_PLAN_END)[2]


def _plan_section(plan: Plan, ct: Volume | None) -> str:
    section = _templates().get_template("plan.html")
    return section.render(plan=plan, figures=plan_figures(plan, ct), columns=OPTION_COLUMNS)


def _facts(
    labels: Volume, case: "Case | None", acquisition: str, models: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    voxel = " \N{MULTIPLICATION SIGN} ".join(f"{step:.3g}" for step in sorted(labels.grid.spacing_mm))
    yield "Scan", "; ".join(filter(None, [f"voxels of {voxel} mm", acquisition]))
    if models:
        yield "Models", "; ".join(f"{stage}: {name}" for stage, name in models.items())
    if case is not None:
        tree = case.tree
        yield (
            "Airway tree",
            f"{len(tree.branches)} branches, {tree.length_mm:.0f} mm, {tree.generations} generations",
        )
        yield "Review", review_summary(case)


def _rows(measures: Sequence[Measure], case: "Case | None", shown: str) -> Iterator[_Row]:
    """Each lung, followed by its lobes, each followed by its segments and their subsegments."""
    if shown == "bronchi":
        measures = [
            *(Measure("lobes", lobe, 0) for lobe in anatomy.LOBES.values()),
            *(Measure("bronchi", anatomy.BRONCHI[label], 0) for label in anatomy.SEGMENTS),
        ]

    def place(measure: Measure) -> tuple[int, ...]:
        s = measure.structure
        within = {"segments": 10 * s.label - 1, "subsegments": s.label, "bronchi": s.label}.get(
            measure.kind, 0
        )
        return s.side or len(anatomy.LUNGS) + 1, s.lobe, within

    for measure in sorted((m for m in measures if m.kind != "segments20"), key=place):
        structure = measure.structure
        if measure.kind == "subsegments":
            if structure.label % 10:
                yield _Row(measure, structure.key)
        elif case is not None and measure.kind in ("segments", "bronchi"):
            label = structure.label
            yield _Row(measure, structure.title, bronchus_remark(case, label), is_doubtful(case, label))
        elif case is not None and measure.kind == "lobes":
            state = "reviewed" if structure.label in case.reviewed else "not reviewed"
            yield _Row(measure, structure.name.capitalize(), state)
        else:
            yield _Row(measure, structure.name.capitalize())
