"""The pictures on the theatre sheet."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from lungseg.bronchi.named_trees import BRONCHUS, named_trees
from lungseg.bronchi.planning.cuts import Cut
from lungseg.bronchi.planning.result import Plan
from lungseg.export.figure import FROM_BELOW, FROM_FRONT, FROM_LEFT, R, S, View
from lungseg.export.sections import Section, rim
from lungseg.export.surfaces import LATERAL
from lungseg.export.theatre.drawing import Frame, Layer, painted, stacked
from lungseg.export.theatre.hilum import STUB_MM, on_kept_veins, stems_near
from lungseg.export.theatre.meshes import smooth_surface
from lungseg.export.theatre.scene import (
    CUT_COLOUR,
    LUNG_STEP_MM,
    TREE_COLOURS,
    Scene,
    cut_surface,
    lesion_surface,
)
from lungseg.imaging import anatomy
from lungseg.imaging.morphology import grown
from lungseg.imaging.volume import Volume

_FROM_BACK = View(R, S)
_LUNG_COLOUR = (232, 232, 236)
_PALE = 0.62  # how far what stays is faded towards white
_KEPT_VEIN_COLOUR = (60, 175, 70)
_ON_PAPER = TREE_COLOURS | {BRONCHUS: (115, 115, 105)}
_ALL = slice(None)


@dataclass
class Picture:
    """`marks` has each cut with its column and row."""

    caption: str
    view: View
    rgb: np.ndarray
    is_dark: bool = False
    marks: list[tuple[Cut, np.ndarray]] = field(default_factory=list)


def where_pictures(scene: Scene, plan: Plan, ct: Volume | None) -> Iterator[Picture]:
    """Both lungs from the front, and sections through the lesion: two of the whole chest, so that the side shows."""
    coarse = scene.coarse_segments
    assert coarse is not None
    low, high = coarse.grid.bounds_ras()
    middle, width_mm = (low + high) / 2, float((high - low).max()) + 45
    frame, removed = Frame(FROM_FRONT, middle, width_mm), plan.removed()
    lungs = smooth_surface(coarse, 1.5 * LUNG_STEP_MM)
    rgb = stacked(
        (painted(frame, [(lungs, _LUNG_COLOUR, _ALL)]), 0.6),
        (painted(frame, [(scene.drawn(named_trees(scene.case)[0]).surface, (170, 160, 135), _ALL)]), 0.8),
        (painted(frame, [(smooth_surface(removed, LUNG_STEP_MM), anatomy.RESECTION_COLOUR, _ALL)]), 0.75),
        (painted(frame, [(lesion_surface(plan), anatomy.LESION_COLOUR, _ALL)]), 1),
    )
    yield Picture("From the front", FROM_FRONT, rgb)
    centre, zone = plan.lesion.centre_ras, plan.lesion.with_margin(plan.target_mm)
    sections = {
        "Axial": Section(FROM_BELOW, np.array([*middle[:2], centre[2]]), float((high - low)[:2].max()) + 45),
        "Coronal": Section(FROM_FRONT, np.array([middle[0], centre[1], middle[2]]), width_mm),
        "Sagittal, enlarged": Section(FROM_LEFT, centre, plan.lesion.diameter_mm + 2 * plan.target_mm + 80),
    }
    for caption, section in sections.items():
        rgb, lesion = section.background(ct), section.labels(plan.lesion.mask) > 0
        inside = (section.labels(removed) > 0) & ~lesion
        rgb[rim(section.labels(plan.parts)) & ~lesion] = 150
        rgb[inside] += 0.4 * (np.array(anatomy.RESECTION_COLOUR) - rgb[inside])
        rgb[rim(section.labels(zone))] = anatomy.MARGIN_COLOUR
        rgb[grown(grown(lesion)) & ~lesion] = anatomy.LESION_COLOUR
        yield Picture(
            caption + ", without the CT" * (ct is None), section.view, rgb.astype(np.uint8), is_dark=True
        )


def hilum_pictures(scene: Scene, plan: Plan) -> Iterator[Picture]:
    """The trees around the cuts, or around a wedge, from the front, the side and the back."""
    cuts = [*plan.cuts, *plan.kept_veins]
    places = np.array([cut.point_ras for cut in plan.cuts] or [plan.lesion.centre_ras.tolist()])
    centre = (places.min(axis=0) + places.max(axis=0)) / 2
    reach_mm = float(np.linalg.norm(places - centre, axis=1).max()) + STUB_MM
    reach_mm = max(reach_mm, 42.0 if cuts else plan.lesion.diameter_mm / 2 + plan.target_mm + STUB_MM)
    cuts = [cut for cut in cuts if np.linalg.norm(cut.point_ras - centre) < reach_mm]
    pale: list[Layer] = []
    bold: list[Layer] = []
    for named in named_trees(scene.case):
        drawn, colour = stems_near(scene, named, plan, centre, reach_mm), np.array(_ON_PAPER[named.kind])
        gone, kept = (
            points[drawn.surface.faces[:, 0]] for points in (drawn.gone(plan), on_kept_veins(drawn, plan))
        )
        bold.append((drawn.surface, np.where(gone[:, None], colour, _KEPT_VEIN_COLOUR), gone | kept))
        pale.append((drawn.surface, colour + _PALE * (255 - colour), ~(gone | kept)))
    if not cuts or plan.lesion.distances_mm(centre[None])[0] < reach_mm:
        lesion = [(lesion_surface(plan), anatomy.LESION_COLOUR, _ALL)]
    else:
        lesion = []
    discs: list[Layer] = [(cut_surface(cut), CUT_COLOUR, _ALL) for cut in plan.cuts]
    side = anatomy.LUNGS[plan.side].name.split()[0]
    views = {
        "from the front": FROM_FRONT,
        f"from the {side.lower()}": LATERAL[plan.side],
        "from the back": _FROM_BACK,
    }
    for words, view in views.items():
        frame = Frame(view, centre, 2.3 * reach_mm)
        # The lesion, and what matters but lies behind something, show faintly through.
        pictures = [
            (painted(frame, [*pale, *bold, *discs]), 1.0),
            (painted(frame, bold), 0.22),
            (painted(frame, lesion), 0.35 if cuts else 0.9),
        ]
        if plan.is_wedge:
            wedge = smooth_surface(plan.removed(), 2.0)
            pictures.insert(1, (painted(frame, [(wedge, anatomy.RESECTION_COLOUR, _ALL)]), 0.35))
        rgb = stacked(*pictures, (painted(frame, discs), 0.4))
        marks = [(cut, frame.pixels(cut.point_ras)[:2]) for cut in cuts]
        yield Picture(f"{side} {'hilum' if cuts else 'lung'} {words}", view, rgb, marks=marks)
