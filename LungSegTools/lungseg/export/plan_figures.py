"""Pictures of a resection plan."""

import numpy as np

from lungseg.bronchi.planning.result import Plan
from lungseg.export import surfaces
from lungseg.export.figure import Figure, palette
from lungseg.export.sections import PLANES, Section, overlay, place_names, rim
from lungseg.imaging import anatomy
from lungseg.imaging.resample import upright
from lungseg.imaging.volume import Volume

_LESION_COLOUR, _MARGIN_COLOUR, _KEPT_COLOUR = anatomy.LESION_COLOUR, anatomy.MARGIN_COLOUR, (215, 215, 215)
_CONTEXT_MM = 80  # shown around the margin, enough to reach the hilum or the pleura


def plan_figures(plan: Plan, ct: Volume | None) -> list[Figure]:
    """Three planes through the lesion, and the resection on the lung's surface."""
    is_removed = np.isin(np.arange(256), plan.chosen.labels)
    removed = plan.removed()
    zone = plan.lesion.with_margin(plan.target_mm)
    width_mm = plan.lesion.diameter_mm + 2 * plan.target_mm + _CONTEXT_MM
    figures = []
    for title, view in PLANES.items():
        section = Section(view, plan.lesion.centre_ras, width_mm)
        rgb, labels, lesion = (
            section.background(ct),
            section.labels(plan.parts),
            section.labels(plan.lesion.mask),
        )
        overlay(
            rgb, labels, palette(plan.kind), section.labels(removed) * (lesion == 0) * (0.3 if ct else 0.6)
        )
        within = section.labels(zone)
        rgb[rim(within)] = _MARGIN_COLOUR
        rgb[rim(lesion) | rim(lesion * ~rim(lesion))] = _LESION_COLOUR
        figures.append(
            Figure(
                title,
                view,
                rgb.astype(np.uint8),
                place_names(_named(plan, labels) * (lesion == 0), plan.kind),
            )
        )
    return figures if plan.is_wedge else [*figures, _surface(plan, is_removed)]


def _surface(plan: Plan, is_removed: np.ndarray) -> Figure:
    side = plan.side
    coarse = upright(plan.parts, surfaces.LUNG_STEP_MM)
    lung = surfaces.one_side(coarse, plan.kind, side)
    views = {"lateral": surfaces.LATERAL[side], "medial": surfaces.MEDIAL[side]}
    looks = {name: surfaces.look_at(lung, view, blur=1.6) for name, view in views.items()}
    shown = {name: is_removed[seen].sum() for name, (seen, _) in looks.items()}
    name = "lateral" if 2 * shown["lateral"] >= shown["medial"] else "medial"
    seen, light = looks[name]
    colours = np.where(is_removed[:, None], palette(plan.kind), _KEPT_COLOUR)
    rgb = surfaces.shaded(seen, light * np.where(rim(seen), 0.7, 1), colours)
    return Figure(
        f"{anatomy.LUNGS[side].name}, {name}",
        views[name],
        rgb,
        place_names(_named(plan, seen), plan.kind),
        is_dark=False,
    )


def _named(plan: Plan, labels: np.ndarray) -> np.ndarray:
    """`labels` without the subsegments of other lobes, whose names would only crowd the picture."""
    table = anatomy.TABLES[plan.kind]
    lobes = {table[label].lobe for label in plan.chosen.labels}
    return labels * np.isin(labels, [n for n in table if plan.kind == "segments" or table[n].lobe in lobes])
