"""The theatre sheet: one page for each plan."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from lungseg import __version__
from lungseg.bronchi.planning.cuts import CUT_COLUMNS
from lungseg.bronchi.planning.operations import SIDE_WORDS
from lungseg.bronchi.planning.result import Plan
from lungseg.export.pages import BORDER, HEIGHT, INK, WARNING, WIDTH, Page, save_pages, wrapped
from lungseg.export.theatre.drawing import label_places
from lungseg.export.theatre.scene import Scene
from lungseg.export.theatre.sheet_pictures import Picture, hilum_pictures, where_pictures
from lungseg.imaging import anatomy
from lungseg.imaging.volume import Volume

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

_NO_PATIENT = (
    "Patient: ______________________________   This sheet names no one; match it to the CT before use."
)
# Type size, and the heights of the two rows of pictures, from the roomiest to the tightest.
_LAYOUTS = (9, 46, 62), (8, 46, 62), (7.3, 42, 60), (6.7, 38, 54), (6, 32, 46)
_CUT_WIDTHS = 8, 50, 74, 17, 17, 24
_FOOT_MM = 9.0
_SIDE_MM = 50.0


def write_sheet(
    case: "Case", plans: Sequence[Plan], path: Path, *, ct: Volume | None, patient: str = ""
) -> None:
    """`patient` is a line that says who the patient is, for the form that goes into their study."""
    scene, pages = Scene(case), []
    for plan in plans:
        rows = list(where_pictures(scene, plan, ct)), list(hilum_pictures(scene, plan))
        for layout in _LAYOUTS:
            page, frames, is_whole = _page(case, plan, patient, layout, len(plans) > 1)
            if is_whole:
                break
        for axes, picture in zip(frames, [*rows[0], *rows[1]], strict=True):
            _draw(page, axes, picture, plan)
        pages.append(page)
    save_pages(pages, path, "Theatre sheet")


def _page(
    case: "Case", plan: Plan, patient: str, layout: tuple[float, float, float], is_one_of_several: bool
) -> tuple[Page, list[Axes], bool]:
    """The page with empty frames for its pictures, and whether everything fitted."""
    page = Page(layout[0])
    _banner(page, plan)
    page.write(patient or _NO_PATIENT, size=10 if patient else 9, bold=bool(patient))
    page.write(_review(case, plan), bold=True, colour=INK if _is_reviewed(case, plan) else WARNING)
    if is_one_of_several or plan.others:
        page.write(
            f"This page is for {plan.name} only; the case has other lesions.", bold=True, colour=WARNING
        )
    page.skip(1)
    frames = [*page.pictures(4, layout[1]), *page.pictures(3, layout[2])]
    page.write(
        "Amber: lesion. Teal: lung removed. White: target margin. Blue: arteries. Red: veins. Grey: bronchi. "
        "Pale: stays. Pink disc: divide. Green: vein to keep. ?: doubtful name.",
        size=6.2,
    )
    page.skip(1)
    bottom, left_out = HEIGHT - BORDER - _FOOT_MM, 0
    for title, cuts in (("Divide", plan.cuts), ("Keep", plan.kept_veins)):
        if cuts:
            page.row((CUT_COLUMNS[0], title, "Place", "Lumen", "Free", "Name is"), _CUT_WIDTHS, range(6))
            page.rule()
        for cut in cuts:
            if page.y < bottom - 60:
                page.row(cut.cells(), _CUT_WIDTHS, (0, 1), WARNING if cut.is_doubtful else INK)
            else:
                left_out += 1
        page.skip(1)
    page.rule()
    page.table(
        [row for row in plan.summary() if row[0] != "Operation" or plan.reason], (22, 168), bold_first=True
    )
    page.rule()
    for line in (*case.scan_warnings, *plan.warnings):
        if page.y < bottom - 3:
            page.put("\N{BULLET}", BORDER, 3, colour=WARNING)
            page.write(line, indent=3, colour=WARNING)
        else:
            left_out += 1
    page.y = bottom + 3
    if left_out:
        page.write(
            f"{left_out} more lines do not fit on this page; read them in the viewer.", bold=True, size=8
        )
    page.write(
        f"LungSegTools {__version__}, {time.strftime('%Y-%m-%d %H:%M')}. Research software, not a medical device. "
        "Confirm each structure before dividing it. Lymph nodes are not assessed.",
        size=6.2,
    )
    return page, frames, not left_out


def _banner(page: Page, plan: Plan) -> None:
    """The side is that of the lung removed, in words: both, if a plan spans both lungs."""
    table = anatomy.TABLES[plan.kind]
    sides = {table[label].side for label in plan.chosen.labels} or {plan.side}
    word = SIDE_WORDS[min(sides)].upper() if len(sides) == 1 else "BOTH"
    room_mm, top = WIDTH - 2 * BORDER - _SIDE_MM - 4, page.y
    size = next((s for s in (24, 20, 17) if len(wrapped(plan.chosen.operation, room_mm, s, True)) == 1), 16)
    count = len(wrapped(plan.chosen.operation, room_mm, size, True))
    height = max(17.0, 7.5 * count)
    page.box(BORDER, top, _SIDE_MM, height, INK)
    page.y = top + height / 2 - 7.2
    page.put(word, BORDER + (3.5 if len(word) > 4 else 8), _SIDE_MM, size=34, bold=True, colour="white")
    page.y = top + height / 2 - 0.22 * size * count
    page.put(plan.chosen.operation, BORDER + _SIDE_MM + 4, room_mm, size=size, bold=True)
    page.y = top + height + 2


def _lobes(plan: Plan) -> set[int]:
    return {
        anatomy.TABLES[plan.kind][label].lobe for label in plan.chosen.labels or [next(iter(plan.location))]
    }


def _is_reviewed(case: "Case", plan: Plan) -> bool:
    return _lobes(plan) <= case.reviewed


def _review(case: "Case", plan: Plan) -> str:
    def state(lobe: int) -> str:
        if lobe not in case.reviewed:
            return "NOT REVIEWED"
        return f"reviewed by {case.reviewers.get(lobe) or 'someone who gave no name'}"

    lobes = "; ".join(f"{anatomy.LOBES[lobe].name} {state(lobe)}" for lobe in sorted(_lobes(plan)))
    return f"Names of the {lobes}.   Surgeon: __________________"


def _draw(page: Page, axes: Axes, picture: Picture, plan: Plan) -> None:
    size = len(picture.rgb)
    axes.imshow(picture.rgb, interpolation="bilinear")
    axes.set_autoscale_on(False)
    ink, halo = ("white", "black") if picture.is_dark else (INK, "white")
    left, right, top, _ = picture.view.marks
    words = {"A": "front", "P": "back"}
    for x, letter in ((0.06, left), (0.94, right)):
        is_side = letter in "RL"
        place = x if is_side else 0.5 + 0.88 * (x - 0.5)
        page.label(
            axes, place * size, 0.06 * size, words.get(letter, letter), ink, halo, 13 if is_side else 7
        )
    if top == "A":
        page.label(axes, size / 2, 0.05 * size, "front", ink, halo)
    page.caption(axes, picture.caption)
    points = np.array([point for _, point in picture.marks]).reshape(-1, 2)
    for (cut, point), place in zip(picture.marks, label_places(points), strict=True):
        axes.annotate(
            cut.mark,
            tuple(point),
            tuple(place),
            ha="left" if place[0] < size / 2 else "right",
            va="center",
            size=6.5,
            weight="bold",
            bbox={"boxstyle": "round,pad=0.2", "lw": 0.3, "fc": "#ffc4f4" if cut in plan.cuts else "#b8f5b8"},
            arrowprops={"arrowstyle": "-", "lw": 0.6, "color": INK, "shrinkA": 0, "shrinkB": 0},
        )
