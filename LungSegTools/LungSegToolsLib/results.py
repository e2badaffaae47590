"""The lungs, lobes, airways and vessels of a CT, which its node refers to, so that each CT keeps its own."""

import json
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from lungseg.chest.stage_table import STAGES
from lungseg.errors import InputError
from lungseg.extension import nodes, segmentations, views
from lungseg.imaging.volume import Volume
from LungSegToolsLib import vessel_views

KINDS = (*STAGES, *vessel_views.KINDS)
FORMAT_VERSION = 1
_ORIGIN, _CHECKSUM = "lungseg.origin", "lungseg.checksum"


def node_of(ct: Any, kind: str) -> Any:
    return ct and ct.GetNodeReference(f"lungseg.{kind}")


def nodes_of(ct: Any) -> dict[str, Any]:
    return {kind: node for kind in KINDS if (node := node_of(ct, kind))}


def placement(ct: Any) -> list[float]:
    """Where a CT lies in the scene."""
    bounds = [0.0] * 6
    ct.GetRASBounds(bounds)
    matrix = slicer.util.vtkMatrixFromArray(np.eye(4))
    ct.GetIJKToRASDirectionMatrix(matrix)
    directions = slicer.util.arrayFromVTKMatrix(matrix)
    if (parent := ct.GetParentTransformNode()) and parent.IsTransformToWorldLinear():
        directions = slicer.util.arrayFromTransformMatrix(parent, toWorld=True) @ directions
    return [*bounds, *(100 * directions[:3, :3]).ravel().tolist()]


def has_moved(ct: Any, earlier: Sequence[float]) -> bool:
    return not np.allclose(placement(ct), earlier, atol=0.1)


def add_results(
    ct: Any,
    masks: Mapping[str, Volume],
    *,
    models: Mapping[str, str],
    warnings: Sequence[str] = (),
    resected: Sequence[int] | None = None,
    fissures: Mapping[int, float] | None = None,
    visible: bool = True,
    placed: Sequence[float] | None = None,
) -> dict[str, Any]:
    """New nodes for `masks`. Earlier ones may hold edits, so they stay in the scene, hidden.

    `resected` are the segments that were stated to be, and `fissures` has the share of each that was seen.
    `placed` is the CT's `placement` when its voxels were read, if it can have been moved since.
    """
    origin: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "models": dict(models),
        "warnings": list(warnings),
    }
    origin["placement"] = ct and (placed or placement(ct))
    origin |= {"resected": resected, "fissures": dict(fissures or {})}
    added = {}
    for kind, mask in masks.items():
        name = f"{ct.GetName()} {kind}" if ct else kind.capitalize()
        is_shown = visible and kind != "lungs"
        node = added[kind] = segmentations.add_segmentation(mask, name, kind, show_3d=is_shown)
        node.SetAttribute(_ORIGIN, json.dumps(origin))
        mark_unedited(node, mask)
        if kind in vessel_views.KINDS:
            segmentations.save_cropped(node)
        display = node.GetDisplayNode()
        display.SetVisibility(is_shown)
        display.SetOpacity3D(1.0 if kind == "airways" else 0.35)
        display.SetOpacity2DFill(0.6 if kind == "airways" else 0.2)
        if ct:
            if earlier := node_of(ct, kind):
                earlier.SetDisplayVisibility(False)
            node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), ct.GetID())
            ct.SetNodeReferenceID(f"lungseg.{kind}", node.GetID())
    return added


def _checksum(mask: Volume) -> str:
    own = mask.trimmed()
    return f"{own.grid.shape} {zlib.crc32(np.ascontiguousarray(own.array, np.uint8).data)}"


def mark_unedited(node: Any, mask: Volume) -> None:
    node.SetAttribute(_CHECKSUM, _checksum(mask))


def is_edited(node: Any, mask: Volume) -> bool:
    """Whether `mask`, which the node holds now, is another than was marked. An unmarked one may be."""
    return node.GetAttribute(_CHECKSUM) != _checksum(mask)


def edited_node(ct: Any, kind: str) -> Any:
    """The CT's mask of that kind if it has been edited, and else None."""
    if (node := node_of(ct, kind)) is None:
        return None
    grid = segmentations.grid_of(node)
    mask = segmentations.read_segmentation(node, kind, grid.crop(segmentations.filled_box(node, grid)))
    return node if is_edited(node, mask) else None


def rewrite(ct: Any, node: Any, kind: str, mask: Volume) -> None:
    """Replace the voxels of one of the CT's masks with `mask`, which lies where the CT is now."""
    segmentations.write_segmentation(mask, node, kind, show_3d=node.GetDisplayVisibility())
    node.SetAttribute(_ORIGIN, json.dumps(origin_of(node) | {"placement": placement(ct)}))


def show_ct(ct: Any, *, lung_window: bool = False) -> None:
    """Put a CT in the slice views, with no other CT's masks lying over it."""
    for other in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
        for node in nodes_of(other).values() if other is not ct else ():
            node.SetDisplayVisibility(False)
    views.show_volume(ct, lung_window=lung_window)


def origin_of(node: Any) -> dict[str, Any]:
    """The models that made a node, their warnings, and where the CT was."""
    return json.loads(node.GetAttribute(_ORIGIN) or '{"models": {}, "warnings": [], "placement": null}')


def check_in_place(ct: Any, node: Any) -> None:
    """Refuse a mask that has been left behind by its CT, or that was made from another."""
    made_from, earlier = node.GetNodeReference("referenceImageGeometryRef"), origin_of(node)["placement"]
    if not earlier or node.GetParentTransformNode() or not has_moved(ct, earlier):
        return
    if made_from is ct:
        raise InputError("The CT has been moved since it was segmented; move it back, or segment it again.")
    raise InputError("These masks were made from another CT; select that CT, or masks of this one.")


def read_results(ct: Any, kinds: Collection[str] = KINDS, *, cropped: bool = False) -> dict[str, Volume]:
    """The CT's masks as they are now, edits included, on its grid; if `cropped`, each on a box of that."""
    from lungseg.extension.masks import read_mask_node
    from lungseg.imaging.masks import read_airways
    from lungseg.imaging.resample import resample

    grid, masks = nodes.read_volume(ct, copy=False).grid, {}
    for kind in (kind for kind in kinds if node_of(ct, kind)):
        node = node_of(ct, kind)
        check_in_place(ct, node)
        if kind == "airways" and node.GetSegmentation().GetNumberOfSegments() > 1:
            masks[kind] = resample(read_airways(read_mask_node(node, "The airways")), grid)
        else:
            masks[kind] = segmentations.read_segmentation(
                node, kind, grid.crop(segmentations.filled_box(node, grid)) if cropped else grid
            )
    return masks


def source_of(ct: Any) -> Path | None:
    """The file that a CT was loaded from; for a DICOM series, one of its files."""
    instances, database = (
        (ct.GetAttribute("DICOM.instanceUIDs") or "").split(),
        getattr(slicer, "dicomDatabase", None),
    )
    names = [database.fileForInstance(instances[0]) if instances and database else ""]
    names.append(ct.GetStorageNode() and ct.GetStorageNode().GetFileName())
    return next((Path(name) for name in names if name and Path(name).exists()), None)
