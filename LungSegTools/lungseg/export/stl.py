"""Closed surfaces of label maps, as binary STL in LPS millimetres."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from skimage.measure import marching_cubes

from lungseg.imaging.relabel import labels_in
from lungseg.imaging.volume import LPS_TO_RAS, Volume

# Slicer reads the coordinate system from these words; other programs ignore the header.
_HEADER = b"LungSegTools SPACE=LPS".ljust(80)
_TRIANGLE = np.dtype([("normal_and_corners", "<f4", 12), ("attributes", "<u2")])
# Triangles at a time, few enough to stay in the processor's cache.
_BATCH = 8192


@dataclass(frozen=True)
class Mesh:
    """`points_lps` (3, n), and `faces` (m, 3) whose corners run anticlockwise as seen from outside."""

    points_lps: np.ndarray
    faces: np.ndarray


def surfaces(labels: Volume) -> Iterator[tuple[int, Mesh]]:
    """Each label with its surface."""
    labels = labels.like(labels.array.astype(np.uint8, copy=False)).trimmed()
    array = np.ascontiguousarray(labels.array)
    for label in labels_in(array).tolist():
        yield label, _surface(labels.like(array == label).trimmed())


def _surface(part: Volume) -> Mesh:
    mask = np.pad(part.array, 1)
    vertices, faces, _, _ = marching_cubes(_smoothed(mask), 32, mask=_crossed_cubes(mask))
    to_lps = LPS_TO_RAS @ part.grid.index_to_ras
    points = (to_lps[:3, :3] @ (vertices.T - 1) + to_lps[:3, 3:]).astype(np.float32)
    return Mesh(points, faces[:, ::-1] if np.linalg.det(to_lps) > 0 else faces)


def _crossed_cubes(mask: np.ndarray) -> np.ndarray:
    """The last corner of each cube of eight voxels that the surface passes through."""
    some = every = mask
    for ahead, behind in (
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:, 1:], np.s_[:, :-1]),
        (np.s_[..., 1:], np.s_[..., :-1]),
    ):
        some, every = some[ahead] | some[behind], every[ahead] & every[behind]
    return np.pad(some ^ every, (1, 0))


def _smoothed(mask: np.ndarray) -> np.ndarray:
    """`mask` blurred to 0..64, with every voxel kept on its own side of 32 so that no thin branch is lost."""
    field = mask.astype(np.uint8)
    for axis in range(3):
        source = np.moveaxis(field, axis, 0)
        field = field * np.uint8(2)
        target = np.moveaxis(field, axis, 0)
        target[1:] += source[:-1]
        target[:-1] += source[1:]
    inside = mask.view(np.uint8)
    return np.minimum(np.maximum(field, inside * np.uint8(38)), inside * np.uint8(36) + np.uint8(28))


def write_stl(meshes: Sequence[Mesh], path: Path) -> None:
    with path.open("wb") as file:
        file.write(_HEADER + sum(len(mesh.faces) for mesh in meshes).to_bytes(4, "little"))
        for mesh in meshes:
            for start in range(0, len(mesh.faces), _BATCH):
                a, b, c = (
                    mesh.points_lps.take(corner, axis=1) for corner in mesh.faces[start : start + _BATCH].T
                )
                normals = np.cross(b - a, c - a, axis=0)
                normals /= np.maximum(np.linalg.norm(normals, axis=0), 1e-12)
                triangles = np.zeros(a.shape[1], _TRIANGLE)
                triangles["normal_and_corners"] = np.concatenate([normals, a, b, c]).T
                file.write(triangles.data)
