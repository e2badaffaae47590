"""A4 pages that are filled from the top, on matplotlib. Lengths are in millimetres, and type sizes in points."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import font_manager, patheffects
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from lungseg import __version__

WIDTH, HEIGHT, BORDER = 210.0, 297.0, 10.0
INK, WARNING = "#111111", "#9a2500"
_FONT = "DejaVu Sans"  # comes with matplotlib, so a page is the same on every computer
_MM_PER_POINT = 25.4 / 72
_LINE = 1.25 * _MM_PER_POINT
_CAPTION, _BETWEEN = 4.5, 3.0


@cache
def _letter_width(letter: str, bold: bool) -> float:
    """In type of 1 point."""
    properties = font_manager.FontProperties(family=[_FONT], weight="bold" if bold else "normal")
    font = font_manager.get_font(font_manager.findfont(properties))
    font.set_size(100, 72)
    return font.load_char(ord(letter)).linearHoriAdvance / 65536 / 100 * _MM_PER_POINT


def wrapped(text: str, width: float, size: float, bold: bool = False) -> list[str]:
    lines, used = [""], 0.0
    for word in text.split():
        length = size * sum(_letter_width(letter, bold) for letter in f"{word} ")
        if used + length > width and lines[-1]:
            lines, used = [*lines, ""], 0.0
        lines[-1], used = f"{lines[-1]} {word}".strip(), used + length
    return lines


class Page:
    """`y` is where the next thing goes, from the top. `size` is that of ordinary text."""

    def __init__(self, size: float = 9.0) -> None:
        self.figure, self.y, self.size = Figure((WIDTH / 25.4, HEIGHT / 25.4)), BORDER, size

    def skip(self, height: float) -> None:
        self.y += height

    def put(
        self, text: str, x: float, width: float, *, size: float = 0, bold: bool = False, colour: str = INK
    ) -> float:
        """Text at the present height, which stays. Returns how tall it is."""
        size = size or self.size
        lines = wrapped(text, width, size, bold)
        for n, line in enumerate(lines):
            baseline = self.y + (n + 0.8) * size * _LINE
            style: dict[str, Any] = {"size": size, "weight": "bold" if bold else "normal", "color": colour}
            self.figure.text(x / WIDTH, 1 - baseline / HEIGHT, line, family=_FONT, parse_math=False, **style)
        return len(lines) * size * _LINE

    def write(self, text: str, *, indent: float = 0, **style: Any) -> None:
        self.y += self.put(text, BORDER + indent, WIDTH - 2 * BORDER - indent, **style) + 0.3

    def box(self, x: float, y: float, width: float, height: float, colour: Any) -> None:
        corner = x / WIDTH, 1 - (y + height) / HEIGHT
        self.figure.add_artist(
            Rectangle(corner, width / WIDTH, height / HEIGHT, color=colour, lw=0, zorder=-1)
        )

    def rule(self, thickness: float = 0.3) -> None:
        ends = BORDER / WIDTH, 1 - BORDER / WIDTH
        self.figure.add_artist(Line2D(ends, [1 - self.y / HEIGHT] * 2, color="0.55", lw=thickness))
        self.y += 0.4

    def row(
        self, cells: Sequence[str], widths: Sequence[float], bold: Sequence[int] = (), colour: str = INK
    ) -> None:
        lefts = [BORDER + sum(widths[:n]) for n in range(len(cells))]
        self.y += 0.3 + max(
            self.put(cell, x, width - 0.5, bold=n in bold, colour=colour)
            for n, (cell, x, width) in enumerate(zip(cells, lefts, widths, strict=True))
        )

    def table(
        self,
        rows: Sequence[Sequence[str]],
        widths: Sequence[float],
        *,
        header: Sequence[str] = (),
        bold_first: bool = False,
    ) -> None:
        if header:
            self.row(header, widths, range(len(header)))
            self.rule()
        for cells in rows:
            self.row(cells, widths, [0] * bold_first)

    def pictures(self, count: int, tallest: float = HEIGHT) -> list[Axes]:
        """A row of square frames, with room for captions."""
        width = (WIDTH - 2 * BORDER - _BETWEEN * (count - 1)) / count
        height = min(tallest, width)
        bottom = 1 - (self.y + height) / HEIGHT
        self.y += height + _CAPTION
        lefts = [(BORDER + n * (width + _BETWEEN)) / WIDTH for n in range(count)]
        frames = [self.figure.add_axes((left, bottom, width / WIDTH, height / HEIGHT)) for left in lefts]
        for axes in frames:
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set(linewidth=0.4, color="0.4")
        return frames

    def caption(self, axes: Axes, text: str) -> None:
        axes.text(0.5, -0.015, text, transform=axes.transAxes, ha="center", va="top", size=7, family=_FONT)

    def label(
        self, axes: Axes, x: float, y: float, text: str, colour: Any, halo: Any, size: float = 7
    ) -> None:
        """Text on a picture, legible on any ground."""
        outline = [patheffects.withStroke(linewidth=1.8, foreground=halo)]
        style: dict[str, Any] = {"size": size, "weight": "bold", "family": _FONT, "color": colour}
        axes.text(x, y, text, ha="center", va="center", path_effects=outline, zorder=9, **style)


def save_pages(pages: Sequence[Page], path: Path, title: str) -> None:
    """As a PDF with its fonts, whose text can be searched."""
    metadata = {"Title": title, "Creator": f"LungSegTools {__version__}"}
    with PdfPages(path, metadata=metadata) as file:
        for page in pages:
            file.savefig(page.figure, dpi=220, facecolor="white")
