"""The surface of a mask of any size, as one closed mesh for each class."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lungseg import progress
from lungseg.export.stl import Mesh, surfaces
from lungseg.imaging import boxes
from lungseg.imaging.volume import LPS_TO_RAS, Volume
from lungseg.vessels.stores.source import BLOCK, Source

# Smoothing and marching cubes each look one voxel further.
_MARGIN = 4


def surface_of(mask: Source, values: Mapping[float, float], label: int) -> list[Mesh]:
    """Parts that fit together. `mask` must be chunked; its `values` are changed before `label` is looked for."""
    parts, to_index = [], np.linalg.inv(LPS_TO_RAS @ mask.grid.index_to_ras)
    for box in progress.track(boxes.split(mask.box, BLOCK), "Making the surface"):
        seen = boxes.widened(box, _MARGIN, mask.shape)
        stored = mask.read(seen)
        present = np.unique(stored[stored != 0]).tolist()
        inside = np.isin(
            stored, [v for v in present if (own := values.get(v, v)) and (round(own) or 1) == label]
        )
        for _, mesh in surfaces(Volume(inside, mask.grid.crop(seen))) if inside.any() else ():
            corners = to_index[:3, :3] @ mesh.points_lps + to_index[:3, 3:]
            # Off the lattice, so that rounding never gives a triangle to both blocks or to neither.
            voxels = np.floor(corners[:, mesh.faces].mean(axis=2).T + 0.0137).clip(
                0, np.array(mask.shape) - 1
            )
            own_faces = ((voxels >= boxes.start_of(box)) & (voxels < boxes.stop_of(box))).all(axis=1)
            parts.append(replace(mesh, faces=mesh.faces[own_faces]))
    return parts
