"""Cutting the mask across its vessels, many planes at a time. A section includes its lumen."""

import math
from dataclasses import dataclass

import edt
import numpy as np
from scipy import fft, ndimage

from lungseg.vessels.graph.branch import unit
from lungseg.vessels.measures.bricks import Bricks

SECTION = np.dtype(
    [
        ("centre_um", float, 3),
        ("area_um2", float),
        # How far its outline reaches from its centre, and which way.
        ("extent_um", float),
        ("long_axis", float, 3),
        # False if nothing was found, or if it runs out of the window, as it does into a parent vessel.
        ("whole", bool),
        # It touches a face of the volume, and may go on beyond.
        ("clipped", bool),
        ("perimeter_um", float),
        ("inscribed_um", float),
        ("flattening", float),
    ]
)
_LEAST_PIXELS, _PIXELS_AT_ONCE = 24, 2**16
# Pixels that line up with the voxels would count some of them twice and others not at all.
_ASKEW = np.array([0.37, 0.52, 0.77])
# Closing the gaps in a wall counts where the section then grows by this factor.
_ENCLOSING = 1.25
# The outline is smoothed over this share of a voxel, which takes out the staircase, and of the inscribed radius,
# which takes out the roughness of a wall.
_BLUR_VOXELS, _BLUR_RADII = 0.75, 0.3
# A section of fewer voxels than this has no shape beyond that of an ellipse.
_SHAPELESS_VOXELS = 20
# A section that fills less of the ellipse of its moments is bent, and thinner than that ellipse.
_ELLIPTIC = 0.85


@dataclass(frozen=True, eq=False)
class _Planes:
    """Square windows. `steps_um` (plane, 2, 3) lead from a pixel to the next row and to the next column."""

    centres_um: np.ndarray
    steps_um: np.ndarray
    pixel_um: np.ndarray
    side: int

    @property
    def offsets(self) -> np.ndarray:
        return np.arange(self.side, dtype=np.float32) - (self.side - 1) / 2


def cut(
    mask: Bricks, centres_um: np.ndarray, normals: np.ndarray, reaches_um: np.ndarray, *, outlines: bool
) -> np.ndarray:
    """The SECTION that is nearest to each centre, within its reach. Its last three fields need `outlines`."""
    sides = np.maximum(np.ceil(2 * reaches_um / mask.voxel_um.min() / 8) * 8, _LEAST_PIXELS).astype(int)
    pixel_um = 2 * reaches_um / sides
    normals = np.where(normals.any(axis=1, keepdims=True), normals, _ASKEW[::-1])
    across = unit(
        np.cross(normals, np.where(abs(normals @ _ASKEW)[:, None] < 0.9, _ASKEW, _ASKEW * (1, -1, -1)))
    )
    steps_um = np.stack([across, unit(np.cross(normals, across))], axis=1) * pixel_um[:, None, None]
    sections = np.zeros(len(sides), SECTION)
    for side in np.unique(sides).tolist():
        alike, count = np.flatnonzero(sides == side), max(_PIXELS_AT_ONCE // side**2, 1)
        for rows in np.split(alike, range(count, len(alike), count)):
            sections[rows] = _sections(
                mask, _Planes(centres_um[rows], steps_um[rows], pixel_um[rows], side), outlines
            )
    return sections


def _sections(mask: Bricks, planes: _Planes, outlines: bool) -> np.ndarray:
    offsets, steps = planes.offsets, (planes.steps_um / mask.voxel_um).astype(np.float32)
    voxels = planes.centres_um / mask.voxel_um + 0.5
    whole, part = np.floor(voxels).astype(np.int32), (voxels % 1).astype(np.float32)
    indices = []
    for axis in range(3):
        rows, columns = (
            steps[:, 0, axis, None] * offsets + part[:, axis, None],
            steps[:, 1, axis, None] * offsets,
        )
        indices.append(
            np.floor(rows[:, :, None] + columns[:, None]).astype(np.int32) + whole[:, axis, None, None]
        )
    seen, beyond = mask.read(indices)
    shapes = _middle_shapes(seen)
    # Only a wall has gaps worth closing, and its middle is empty.
    if (rows := np.flatnonzero(~seen[:, planes.side // 2, planes.side // 2])).size:
        closed = _middle_shapes(
            _closed(seen[rows], math.ceil(mask.voxel_um.min() / planes.pixel_um.min() - 0.2))
        )
        encloses = closed.sum(axis=(1, 2)) > _ENCLOSING * shapes[rows].sum(axis=(1, 2))
        shapes[rows[encloses]] = closed[encloses]
    by_row, by_column = shapes.sum(axis=2), shapes.sum(axis=1)
    pixels = by_row.sum(axis=1)
    middle = np.column_stack([by_row @ offsets, by_column @ offsets]) / np.maximum(pixels, 1)[:, None]
    y, x = (offsets - middle.T[..., None]).astype(np.float32)
    found = np.zeros(len(shapes), SECTION)
    found["centre_um"] = planes.centres_um + np.einsum("pi,pij->pj", middle, planes.steps_um)
    found["area_um2"] = pixels * planes.pixel_um**2
    squares = ((y[:, :, None] ** 2 + x[:, None] ** 2) * shapes).reshape(len(shapes), -1)
    furthest = offsets[np.column_stack(np.divmod(squares.argmax(axis=1), planes.side))] - middle
    found["extent_um"] = np.hypot(*furthest.T) * planes.pixel_um * (pixels > 0)
    found["long_axis"] = unit(np.einsum("pi,pij->pj", furthest, planes.steps_um))
    found["whole"] = (pixels > 0) & (by_row[:, [0, -1]].sum(axis=1) + by_column[:, [0, -1]].sum(axis=1) == 0)
    if beyond.any():
        found["clipped"] = (_grown(shapes) & beyond).any(axis=(1, 2))
    if outlines and (rows := np.flatnonzero(pixels)).size:
        edges = planes.steps_um[rows] * mask.voxel_um / planes.pixel_um[rows, None, None] ** 2
        perimeter, inscribed, flattening = _outlines(shapes[rows], y[rows], x[rows], edges)
        found["perimeter_um"][rows] = perimeter * planes.pixel_um[rows]
        found["inscribed_um"][rows] = inscribed * planes.pixel_um[rows]
        found["flattening"][rows] = flattening
    return found


def _grown(pictures: np.ndarray) -> np.ndarray:
    taller = pictures.copy()
    taller[:, 1:] |= pictures[:, :-1]
    taller[:, :-1] |= pictures[:, 1:]
    wider = taller.copy()
    wider[..., 1:] |= taller[..., :-1]
    wider[..., :-1] |= taller[..., 1:]
    return wider


def _closed(pictures: np.ndarray, pixels: int) -> np.ndarray:
    """With a seal in each gap of about twice so many pixels, and every hollow that is then enclosed filled."""
    for _ in range(pixels):
        pictures = _grown(pictures)
    outside = ~_filled(pictures)[:, 1:, 1:-1]
    for _ in range(pixels):
        outside = _grown(outside)
    return ~outside


def _filled(pictures: np.ndarray) -> np.ndarray:
    """Without holes, and in a frame, so that the pictures can be labelled in one call, one above the other."""
    count, side, _ = pictures.shape
    framed = np.zeros((count + 1, side + 1, side + 2), bool)
    framed[:-1, 1:, 1:-1] = pictures
    # The outside comes first, and so is number 1.
    return (ndimage.label(~framed.reshape(-1, side + 2))[0] != 1).reshape(framed.shape)[:-1]


def _middle_shapes(pictures: np.ndarray) -> np.ndarray:
    """In each picture, the shape that is nearest to its middle, with its holes filled."""
    count, side, _ = pictures.shape
    filled = _filled(pictures)
    numbers = ndimage.label(filled.reshape(-1, side + 2), np.ones((3, 3)))[0].reshape(filled.shape)
    numbers = numbers[:, 1:, 1:-1].reshape(count, -1)
    offsets = np.arange(side) - (side - 1) / 2
    outwards = np.hypot(offsets, offsets[:, None]).argsort(axis=None, kind="stable")
    nearest = numbers[np.arange(count), outwards[(numbers > 0)[:, outwards].argmax(axis=1)]]
    return (numbers == np.maximum(nearest, 1)[:, None]).reshape(pictures.shape)


def _outlines(
    shapes: np.ndarray, y: np.ndarray, x: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Perimeter and inscribed radius in pixels, and flattening. `y` and `x` count from each shape's centre, and
    `edges` (shape, 2, 3) are those of a voxel as they fall on the plane.

    Smoothing shortens an outline, so the perimeter is that of the ellipse with the shape's area and proportions,
    times the ratio of their two smoothed outlines.
    """
    values, side = shapes.astype(np.float32), shapes.shape[1]
    area = values.sum(axis=(1, 2))
    yy, xx = (values.sum(axis=2) * y * y).sum(axis=1), (values.sum(axis=1) * x * x).sum(axis=1)
    yx = ((values @ x[..., None])[..., 0] * y).sum(axis=1)
    yy, xx, yx = yy / area + 1 / 12, xx / area + 1 / 12, yx / area
    # Voxels and pixels add their own second moments to the vessel's; at most half are taken off again.
    added = (edges @ edges.transpose(0, 2, 1) + np.eye(2)) / 12
    least = (yy + xx) / 2 - np.hypot((yy - xx) / 2, yx)
    (less_yy, less_yx), (_, less_xx) = added.T * np.minimum(least / 2 / np.linalg.eigvalsh(added)[:, 1], 1)
    yy, xx, yx = yy - less_yy, xx - less_xx, yx - less_yx
    mean, difference = (yy + xx) / 2, np.hypot((yy - xx) / 2, yx)
    ratio, determinant = np.sqrt((mean + difference) / (mean - difference)), yy * xx - yx * yx
    major, minor = np.sqrt(area / np.pi * ratio), np.sqrt(area / np.pi / ratio)
    # Ramanujan's formula.
    perimeter = np.pi * (3 * (major + minor) - np.sqrt((3 * major + minor) * (major + 3 * minor)))
    inscribed = minor.copy()
    voxels = area / np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1)
    if (rows := np.flatnonzero(voxels >= _SHAPELESS_VOXELS)).size:
        depths = edt.edt(shapes[rows].reshape(-1, side), black_border=True).reshape(len(rows), -1).max(axis=1)
        bent = area[rows] < _ELLIPTIC * 4 * np.pi * np.sqrt(determinant[rows])
        inscribed[rows] = np.where(bent, np.minimum(depths, minor[rows]), minor[rows])
        a, b, c, size = (
            each[rows, None, None] for each in (xx, -2 * yx, yy, area / np.pi * np.sqrt(determinant))
        )
        down, right = y[rows, :, None], x[rows, None]
        ellipses = a * down * down + b * down * right + c * right * right <= size
        blur = _BLUR_VOXELS**2 * edges[rows] @ edges[rows].transpose(0, 2, 1)
        blur += (_BLUR_RADII * depths[:, None, None]) ** 2 * np.eye(2)
        outline, reference = _smoothed_lengths(np.stack([values[rows], ellipses.astype(np.float32)]), blur)
        perimeter[rows] *= outline / reference
    return np.maximum(perimeter, np.sqrt(4 * np.pi * area)), inscribed, 1 - np.pi * inscribed**2 / area


def _smoothed_lengths(shapes: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """The total gradient of each shape under a Gaussian blur, which is the mean length of its contours."""
    side = shapes.shape[-1]
    down, right = ((2 * np.pi * f(side)).astype(np.float32) for f in (fft.fftfreq, fft.rfftfreq))
    (a, b), (_, c) = covariances.astype(np.float32).transpose(1, 2, 0)[..., None, None]
    down = down[:, None]
    spectra = fft.rfft2(shapes) * np.exp(
        -np.minimum(a * down**2 + 2 * b * down * right + c * right**2, 60) / 2
    )
    rising, across = (fft.irfft2(1j * frequency * spectra, (side, side)) for frequency in (down, right))
    return np.sqrt(rising * rising + across * across).sum(axis=(-2, -1))
