"""Masks in the scene, in the form in which the library recognises lobes and airways in files."""

from typing import Any

import numpy as np

from lungseg.errors import InputError
from lungseg.extension import nodes, segmentations
from lungseg.extension.layers import LABELMAP
from lungseg.imaging.masks import MaskFile
from lungseg.imaging.segmentation_file import LABEL_TAG, Segment


def read_mask_node(node: Any, name: str) -> MaskFile:
    """A label map or a segmentation, with hidden segments too. `name` stands for it in messages."""
    if node.IsA("vtkMRMLVolumeNode"):
        volume = nodes.read_volume(node)
        return MaskFile(name, [volume.array], volume.grid, [])
    segmentation = node.GetSegmentation()
    if not 0 < segmentation.GetNumberOfSegments() < 256:
        raise InputError(f"{name} has no segments, or more than 255; select another segmentation.")
    node.CreateBinaryLabelmapRepresentation()
    numbers = {found: number for number, found in enumerate(segmentation.GetSegmentIDs(), 1)}
    grid = segmentations.grid_of(node)
    layers: list[np.ndarray] = []
    segments = []
    for layer in range(segmentation.GetNumberOfLayers(LABELMAP)):
        own = {found: numbers[found] for found in segmentation.GetSegmentIDsForLayer(layer, LABELMAP)}
        layers.append(segmentations.read_segments(node, own, grid).array)
        for found, number in own.items():
            segment = segmentation.GetSegment(found)
            tags = (segmentations.tag_of(segment, tag) for tag in (LABEL_TAG, "TerminologyEntry"))
            segments.append(Segment(segment.GetName() or "", layer, number, *tags))
    return MaskFile(name, layers, grid, segments)
