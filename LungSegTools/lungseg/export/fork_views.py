"""The view down each fork of a route, as a bronchoscope would show it, without a graphics card."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from lungseg.bronchi.routes import Fork, Route
from lungseg.bronchi.routes.route import FORK_COLUMNS
from lungseg.errors import InputError
from lungseg.export.pages import INK, WARNING, Page, save_pages
from lungseg.export.single_files import writing_into
from lungseg.imaging.morphology import depth_mm, distance_mm
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Grid, Volume
from lungseg.trees.vectors import unit

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

PIXELS = 180
_HALF_VIEW = 1.35  # the tangent of half the angle of view, which is about 105 degrees in a bronchoscope
_VOXELS, _STEPS = 72, 26
_MUCOSA, _WAY = np.array([235, 150, 135]), "#18e070"


def fork_view(case: "Case", fork: Fork) -> tuple[np.ndarray, list[tuple[float, float, str]]]:
    """An RGB picture, and the place and name of each opening in it, the one to take first."""
    camera, reach_mm = fork.camera, 3 * max(opening.lumen_mm for opening in fork.openings) + 6
    lumen = _lumen(case, camera.position_ras + 0.7 * reach_mm * camera.forward, reach_mm)
    across = np.linspace(-_HALF_VIEW, _HALF_VIEW, PIXELS)
    rays = unit(camera.forward + across[:, None] * camera.right - across[:, None, None] * camera.up).reshape(
        -1, 3
    )

    def clearance_mm(points_ras: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(lumen.array, lumen.grid.to_index(points_ras).T, order=1)

    lengths_mm, step_mm = np.zeros(len(rays)), float(lumen.grid.spacing_mm[0])
    for _ in range(_STEPS):
        lengths_mm += clearance_mm(camera.position_ras + rays * lengths_mm[:, None])
    hits = camera.position_ras + rays * lengths_mm[:, None]
    normals = unit(
        np.column_stack(
            [clearance_mm(hits + step) - clearance_mm(hits - step) for step in step_mm * np.eye(3)]
        )
    )
    near_mm = 1.5 * float(np.median(lengths_mm)) + 1e-3
    light = (0.35 + 0.65 * np.abs((normals * rays).sum(axis=1))) * 1.35 / (1 + (lengths_mm / near_mm) ** 2)
    rgb = (light.clip(0, 1.08)[:, None] * _MUCOSA).clip(0, 255).reshape(PIXELS, PIXELS, 3).astype(np.uint8)
    places = [camera.project(opening.point_ras) / _HALF_VIEW for opening in fork.openings]
    pixels = ((np.array(places).clip(-0.8, 0.8) * (1, -1) + 1) * (PIXELS - 1) / 2).tolist()
    return rgb, [(x, y, opening.name) for (x, y), opening in zip(pixels, fork.openings, strict=True)]


def _lumen(case: "Case", centre_ras: np.ndarray, reach_mm: float) -> Volume:
    """How far each point is inside the airway; negative in its wall."""
    step_mm = 2 * reach_mm / _VOXELS
    grid = Grid.upright(centre_ras - reach_mm, centre_ras + reach_mm, step_mm)
    inside = resample(case.airways, grid).array > 0
    signed_mm = depth_mm(inside, step_mm) - distance_mm(inside, step_mm)
    voxel_mm = float(case.grid.spacing_mm.mean())
    # Smoothing takes the steps out of the mask, and narrows a thin airway by about what is added back.
    return Volume(
        ndimage.gaussian_filter(signed_mm, max(0.6 * voxel_mm / step_mm, 1.5)) + 0.25 * voxel_mm, grid
    )


def write_route_pages(case: "Case", routes: list[Route], path: Path | str) -> None:
    """A PDF with a page for each route: its forks as a table, and the view down each with the way marked."""
    path = Path(path)
    if path.suffix.lower() != ".pdf":
        raise InputError(f"{path.name} cannot hold the routes; name a file ending in .pdf.")
    pages, views = [], {}
    for number, route in enumerate(routes, 1):
        page = Page()
        page.write(f"Route {number} of {len(routes)}: {route.name}", size=20, bold=True)
        page.write("Research software, not a medical device. Check the route on the CT.", size=8)
        page.table(route.summary(), (28, 162), bold_first=True)
        for warning in route.warnings:
            page.write(warning, colour=WARNING)
        page.skip(2)
        page.table(
            [fork.cells() for fork in route.forks], (11, 24, 30, 30, 22, 17, 12, 44), header=FORK_COLUMNS
        )
        page.skip(2)
        columns = 4 if len(route.forks) <= 12 else 6
        for start in range(0, len(route.forks), columns):
            forks = route.forks[start : start + columns]
            frames = page.pictures(columns)
            for spare in frames[len(forks) :]:
                spare.remove()
            for fork, axes in zip(forks, frames, strict=False):
                key = fork.camera.position_ras.round(1).tobytes(), fork.openings[0].point_ras.tobytes()
                if key not in views:
                    views[key] = fork_view(case, fork)
                rgb, names = views[key]
                axes.imshow(rgb, interpolation="bilinear")
                axes.plot(*names[0][:2], "o", ms=20, mew=2, mfc="none", color=_WAY)
                for n, (x, y, name) in enumerate(names):
                    page.label(
                        axes,
                        x,
                        y + 22 * (n == 0) * np.sign(y - names[1][1] + 1e-6),
                        name,
                        _WAY if n == 0 else "white",
                        INK,
                    )
                page.caption(axes, f"{fork.number}. In {fork.within}, take {fork.openings[0].name}")
        page.write(
            "The ring marks the way. The scope starts with the patient's front at the top, and is not rolled.",
            size=8,
        )
        pages.append(page)
    with writing_into(path.parent) as staging:
        save_pages(pages, staging / path.name, "Bronchoscopy routes")
