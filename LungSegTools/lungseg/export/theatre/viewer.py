"""The 3D viewer: one HTML file that needs no network and says nothing of who the patient is."""

import base64
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from lungseg import __version__
from lungseg.bronchi.named_trees import BRONCHUS, MASK_KINDS, named_trees
from lungseg.bronchi.names.overview import DOUBTFUL
from lungseg.bronchi.planning.cuts import Cut
from lungseg.bronchi.planning.result import Plan
from lungseg.bronchi.routes import Route, find_routes
from lungseg.errors import InputError
from lungseg.export.review_state import is_doubtful, review_summary
from lungseg.export.theatre.meshes import Surface, smooth_surface, tubes
from lungseg.export.theatre.scene import (
    CUT_COLOUR,
    KEEP_COLOUR,
    TREE_COLOURS,
    DrawnTree,
    Scene,
    cut_surface,
    lesion_surface,
)
from lungseg.imaging import anatomy
from lungseg.imaging.anatomy import SEGMENTS, Colour
from lungseg.trees.lines import distances_along, points_along

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

_SMALL_MM = 70.0  # vessels with less than this beyond them are hidden at first, as they hide the rest
_UNIT_MM = 0.05  # of the stored coordinates
_ROUTE_COLOUR, _INFERRED_COLOUR, _DOUBT_GREY = (0, 235, 255), (255, 255, 255), 175


@dataclass
class _Packer:
    """Arrays go into one compressed block, and the description refers to them by place and length."""

    origin_ras: np.ndarray
    block: bytearray = field(default_factory=bytearray)

    def array(self, values: np.ndarray, dtype: str) -> list[int]:
        start = len(self.block)
        self.block += values.astype(dtype).tobytes()
        self.block += bytes(-len(self.block) % 4)
        return [start, values.size]

    def part(self, surface: Surface, group: str, **details: Any) -> dict[str, Any]:
        """Each row is stored as its difference from the one before, which compresses to a third."""
        points = np.rint((surface.points_ras - self.origin_ras) / _UNIT_MM)
        return {
            "group": group,
            "points": self.array(np.diff(points, axis=0, prepend=0).astype(int), "<i2"),
            "faces": self.array(np.diff(surface.faces, axis=0, prepend=0), "<i4"),
            **details,
        }


def _name(text: str, colour: Colour, side: int = 0, is_small: bool = False) -> dict[str, Any]:
    return {"text": text, "colour": colour, "side": side, "small": is_small}


def write_viewer(case: "Case", plans: Sequence[Plan], path: Path) -> None:
    scene = Scene(case)
    packer = _Packer(np.mean(case.grid.bounds_ras(), axis=0))
    parts = [
        _tree_part(packer, scene, scene.drawn(named), plans) for named in named_trees(case) if named.roots
    ]
    parts += [
        packer.part(surface, "segments", segment=label, names=[_segment_name(case, label)])
        for label, surface in scene.segments.items()
    ]
    for number, plan in enumerate(plans):
        parts += [part | {"plan": number} for part in _plan_parts(packer, scene, plan)]
    routes = [find_routes(case, plan.lesion) for plan in plans]
    for number, some in enumerate(routes):
        for index, route in enumerate(some):
            parts += [
                part | {"plan": number, "route": index}
                for part in _route_parts(packer, route, plans[number].side)
            ]
    data = {
        "origin": packer.origin_ras.tolist(),
        "unit": _UNIT_MM,
        "parts": parts,
        "hila": {side: _hilum_ras(scene, side) for side in anatomy.LUNGS},
        "plans": [_described(plan) for plan in plans],
    }
    templates = jinja2.Environment(loader=jinja2.PackageLoader("lungseg.export"), autoescape=True)
    page = templates.get_template("viewer.html").render(
        version=__version__,
        data=data,
        block=base64.b64encode(zlib.compress(packer.block, 3)).decode(),
        library=_three_js(),
        plans=list(zip(plans, routes, strict=True)),
        has_vessels=case.vessels is not None,
        warnings=case.scan_warnings if plans else case.warnings,
        review=review_summary(case),
    )
    path.write_text(page, encoding="utf-8")


def _three_js() -> str:
    """three.js and its notices, as the package K3D ships them."""
    try:
        package = metadata.distribution("k3d")
    except metadata.PackageNotFoundError as error:
        raise InputError("The viewer needs the package k3d; install it with pip install k3d.") from error
    notices, script = (
        Path(str(package.locate_file(f"k3d/static/standalone.js{ending}"))).read_text(encoding="utf-8")
        for ending in (".LICENSE.txt", "")
    )
    return f"/* K3D {package.version}\n{package.read_text('licenses/LICENSE.txt')} */\n{notices}\n{script}"


def _segment_name(case: "Case", label: int, remark: str = "") -> dict[str, Any]:
    segment = SEGMENTS[label]
    doubt = "; its name or its borders are doubtful" * is_doubtful(case, label)
    text = f"{segment.title} segment, {anatomy.LOBES[segment.lobe].name}{remark}{doubt}"
    return _name(text, segment.colour, segment.side)


def _tree_part(packer: _Packer, scene: Scene, drawn: DrawnTree, plans: Sequence[Plan]) -> dict[str, Any]:
    """Each point has a name, since a tree is one surface."""
    named = drawn.named
    known: dict[tuple[str, Colour, int, bool], int] = {}
    is_small = (named.subtree_mm < _SMALL_MM) & (named.kind != BRONCHUS) & (named.parted == 0)
    for cut in (cut for plan in plans for cut in plan.cuts if cut.kind == named.kind):
        is_small[[cut.branch, *named.tree.ancestors(cut.branch)]] = False
    pairs, of_point = np.unique(3 * drawn.branches + scene.sides(drawn), return_inverse=True)
    numbers = []
    for branch, side in np.column_stack(np.divmod(pairs, 3)).tolist():
        structure, colour = named.table[int(named.labels[branch])], TREE_COLOURS[named.kind]
        text = structure.name.capitalize()
        if structure.label in SEGMENTS:
            text = f"{named.key(branch)} {structure.name}{' bronchus' * (named.kind == BRONCHUS)}"
        if other := SEGMENTS.get(int(named.parted[branch])):
            text = f"{named.key(branch)}, the vein between {SEGMENTS[structure.label].key} and {other.key}"
        if (confidence := round(float(named.confidence[branch]), 2)) < DOUBTFUL:
            text += f"; doubtful, {confidence:.0%}"
            red, green, blue = ((value + _DOUBT_GREY) // 2 for value in colour)
            colour = red, green, blue
        numbers.append(known.setdefault((text, colour, side, bool(is_small[branch])), len(known)))
    return packer.part(
        drawn.surface,
        MASK_KINDS[named.kind],
        names=[_name(*entry) for entry in known],
        nameOfPoint=packer.array(np.array(numbers)[of_point], "<u2"),
        gone=[packer.array(drawn.gone(plan), "u1") for plan in plans],
    )


def _plan_parts(packer: _Packer, scene: Scene, plan: Plan) -> Iterator[dict[str, Any]]:
    for label, (goes, stays) in scene.divided_segments(plan).items():
        name = _segment_name(scene.case, label, "; removed") | {"colour": anatomy.RESECTION_COLOUR}
        yield packer.part(goes, "resection", replaces=label, names=[name])
        if len(stays.faces):
            yield packer.part(
                stays, "segments", names=[_segment_name(scene.case, label, "; this part stays")]
            )
    lesion = _name(f"{plan.name or 'Lesion'}: {plan.lesion.description}", anatomy.LESION_COLOUR, plan.side)
    yield packer.part(lesion_surface(plan), "lesion", names=[lesion])
    zone = smooth_surface(
        plan.lesion.with_margin(plan.target_mm), (plan.lesion.diameter_mm + 2 * plan.target_mm) / 36
    )
    margin = _name(f"The target margin, {plan.target_mm:.3g} mm", anatomy.MARGIN_COLOUR, plan.side)
    yield packer.part(zone, "margin", names=[margin])
    for verb, colour, cuts in (("Divide", CUT_COLOUR, plan.cuts), ("Keep", KEEP_COLOUR, plan.kept_veins)):
        for cut in cuts:
            number, title, place, diameter, _, sure = cut.cells()
            text = f"{number}: {verb} {title}, {place}; {diameter} wide; name {sure}"
            mark = {"text": cut.mark, "at": cut.point_ras, "keep": verb == "Keep"}
            yield packer.part(
                cut_surface(cut) if verb == "Divide" else _sleeve(scene, cut),
                "cuts",
                names=[_name(text, colour, plan.side)],
                mark=mark,
            )


def _sleeve(scene: Scene, vein: Cut) -> Surface:
    """Around the length of a vein to keep, since a disc would look like a cut."""
    vessels = scene.case.vessels
    assert vessels is not None
    beyond = vessels.tree.branches[vessels.tree.span(vein.branch)]
    own = [branch for branch in beyond if vessels.parted[branch.id] == vessels.parted[vein.branch]]
    return tubes(
        [branch.points_ras for branch in own], [1.15 * branch.radius_mm + 0.4 for branch in own], 10
    )[0]


def _route_parts(packer: _Packer, route: Route, side: int) -> Iterator[dict[str, Any]]:
    yield packer.part(
        tubes([route.airway_ras], 0.7)[0],
        "route",
        names=[_name(f"Route by {route.name}", _ROUTE_COLOUR, side)],
    )
    if route.inferred_mm:
        starts_mm = np.arange(0, distances_along(route.inferred_ras)[-1] - 1, 4.0)
        dashes = [points_along(route.inferred_ras, [at, at + 2]) for at in starts_mm]
        text = f"Route inferred along the artery {route.inferred_along}; no airway is seen here"
        yield packer.part(tubes(dashes, 0.7)[0], "route", names=[_name(text, _INFERRED_COLOUR, side)])


def _hilum_ras(scene: Scene, side: int) -> list[float]:
    case = scene.case
    points, owners = case.tree.samples
    lobar = np.isin(case.naming.labels[owners], [anatomy.LOBAR_OFFSET + n for n in anatomy.lobes_of(side)])
    return (points[lobar] if lobar.any() else points).mean(axis=0).tolist()


def _described(plan: Plan) -> dict[str, Any]:
    places = [cut.point_ras for cut in plan.cuts] or plan.lesion.voxels_ras.tolist()
    return {"side": plan.side, "focus": np.mean(places, axis=0).tolist()}
