"""Shaded pictures of surfaces without a graphics card, and the names on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from lungseg.export.figure import View
from lungseg.export.theatre.meshes import Surface

PIXELS = 900  # across; enough for a third of a page
_LIGHT = np.array([-0.3, 0.4, 0.87])


@dataclass(frozen=True)
class Frame:
    """A square picture that is `width_mm` wide."""

    view: View
    centre_ras: np.ndarray
    width_mm: float

    @property
    def axes(self) -> np.ndarray:
        """Right, up and towards the eye."""
        return np.array([self.view.right, self.view.up, -self.view.forward])

    def pixels(self, points_ras: ArrayLike) -> np.ndarray:
        """Column, row and nearness."""
        places = (np.asarray(points_ras) - self.centre_ras) @ self.axes.T
        return places * (1, -1, 1) * PIXELS / self.width_mm + (PIXELS / 2, PIXELS / 2, 0)


# A surface, one colour or one for each face, and which faces to draw.
type Layer = tuple[Surface, ArrayLike, np.ndarray | slice]


def painted(frame: Frame, layers: Sequence[Layer]) -> Image.Image:
    """RGBA, clear where there is nothing. Far faces are painted first, and are a little darker."""
    corners, colours = [np.zeros((0, 3, 3))], [np.zeros((0, 3))]
    for surface, colour, shown in layers:
        normals = surface.face_normals[shown] @ frame.axes.T
        own = frame.pixels(surface.points_ras)[surface.faces[shown]]
        is_seen = (normals[:, 2] > -0.35) & (np.abs(own[:, 0, :2] - PIXELS / 2) < 0.55 * PIXELS).all(axis=1)
        light = (0.4 + 0.65 * (normals @ _LIGHT).clip(0)) * (1 + 0.25 * own[:, 0, 2] / PIXELS)
        corners.append(own[is_seen])
        colours.append((np.broadcast_to(colour, surface.faces.shape)[shown] * light[:, None])[is_seen])
    triangles, fills = np.concatenate(corners), np.concatenate(colours).clip(0, 255).astype(int)
    order = np.argsort(triangles[:, :, 2].sum(axis=1))
    image = Image.new("RGBA", (PIXELS, PIXELS))
    polygon = ImageDraw.Draw(image).polygon
    for points, fill in zip(
        triangles[order, :, :2].reshape(-1, 6).tolist(), fills[order].tolist(), strict=True
    ):
        polygon(points, tuple(fill))
    return image


def stacked(*layers: tuple[Image.Image, float]) -> np.ndarray:
    """Pictures with their opacities, each over those before it, on white."""
    rgb = np.full((PIXELS, PIXELS, 3), 255, np.float32)
    for image, opacity in layers:
        rgba = np.asarray(image, np.float32)
        rgb += opacity / 255 * rgba[..., 3:] * (rgba[..., :3] - rgb)
    return rgb.astype(np.uint8)


def label_places(points: np.ndarray) -> np.ndarray:
    """For points in pixels, places along the left and right edges in the same order from the top."""
    places = np.zeros((len(points), 2))
    by_column = np.argsort(points[:, 0], kind="stable")
    for own, x in zip(np.array_split(by_column, 2), (0.01, 0.99), strict=True):
        own = own[np.argsort(points[own, 1], kind="stable")]
        rows = 0.5 + (np.arange(len(own)) - (len(own) - 1) / 2) * min(0.2, 0.76 / max(len(own), 1))
        places[own] = PIXELS * np.column_stack([np.full(len(own), x), rows])
    return places
