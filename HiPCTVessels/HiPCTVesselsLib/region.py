"""One region of the volume in the scene: its grey values, its paint and the suggestion for it.

None of it is saved with a scene: the project folder holds the one copy of everything.
"""

from typing import Any

import numpy as np
import slicer

from HiPCTVesselsLib.results import CLASS_LOOKS
from lungseg.extension import nodes, segmentations, surfaces
from lungseg.extension.nodes import remove_nodes
from lungseg.extension.unsaved_nodes import unsaved
from lungseg.imaging import boxes
from lungseg.imaging.volume import Box, Volume
from lungseg.vessels.bridging import bridged
from lungseg.vessels.classes import BACKGROUND, CLASSES, UNKNOWN, VESSEL
from lungseg.vessels.cleanup import entropy, without_specks
from lungseg.vessels.learning.grey_levels import GreyLevels
from lungseg.vessels.paint import PaintStore
from lungseg.vessels.stores.source import Source

PAINT, SUGGESTION = "vessel_paint", "vessel_suggestion"
_PAINT_LOOKS = dict(sorted({**CLASS_LOOKS, BACKGROUND: ("Background", (60, 130, 230))}.items()))
# Yellow or, where the model tells classes apart, the class's colour halfway to white.
_SUGGESTION_LOOKS: dict[int, Any] = {
    label: (f"Suggested {each.name}", tuple((value + 255) // 2 for value in each.colour))
    for label, each in CLASSES.items()
} | {VESSEL: ("Suggested", (255, 215, 0))}
_WINDOW_SPREADS = 7
# Below about a quarter of a bit the network is sure, and the overlay would only dim the image.
_LEAST_ENTROPY_SHOWN = 64


def add_grey_volume(volume: Volume, name: str, levels: GreyLevels) -> Any:
    node = unsaved(nodes.add_volume(volume, name))
    node.GetDisplayNode().AutoWindowLevelOff()
    node.GetDisplayNode().SetWindowLevel(_WINDOW_SPREADS * levels.spread, levels.centre)
    return node


class Region:
    """`labels` is the paint as it was last saved, and `suggested` never covers it.

    `classes` are what the model takes each voxel for, and 0 where it does not say.
    """

    def __init__(self, image: Source, store: PaintStore, levels: GreyLevels, box: Box) -> None:
        self.box, self.grid, self._store = box, image.grid.crop(box), store
        grey, self.labels = image.read(box), store.read(box)
        self.probability: np.ndarray | None = None
        self.suggested = self._likely = np.zeros(self.grid.shape, bool)
        self.classes = np.zeros(self.grid.shape, np.uint8)
        self.image_node = add_grey_volume(Volume(grey, self.grid), "Region", levels)
        self.suggestion_node = self._add_segmentation(
            self.suggested, "Suggestion", SUGGESTION, _SUGGESTION_LOOKS
        )
        self.paint_node = self._add_segmentation(self.labels, "Paint", PAINT, _PAINT_LOOKS)
        self.uncertainty_node: Any = None

    def _add_segmentation(self, array: np.ndarray, name: str, kind: str, looks: dict) -> Any:
        node = segmentations.add_segmentation(Volume(array, self.grid), name, kind, looks, show_3d=False)
        node.SetReferenceImageGeometryParameterFromVolumeNode(self.image_node)
        node.GetDisplayNode().SetOpacity2DFill(0.3)
        return unsaved(node)

    @property
    def own_nodes(self) -> tuple[Any, ...]:
        return self.image_node, self.suggestion_node, self.paint_node

    @property
    def intact(self) -> bool:
        """Whether the user has deleted or moved none of its nodes or segments."""
        return (
            all(node.GetScene() and not node.GetParentTransformNode() for node in self.own_nodes)
            and len(self._segments()) == len(_PAINT_LOOKS)
            and all(map(self._is_in_place, self.own_nodes))
        )

    def _is_in_place(self, node: Any) -> bool:
        """False once a transform has been hardened into it."""
        is_image = node is self.image_node
        grid = nodes.read_volume(node, copy=False).grid if is_image else segmentations.reference_grid(node)
        return grid is not None and boxes.place_on(grid, self.grid) == boxes.whole(self.grid.shape)

    def _segments(self) -> dict[str, int]:
        return segmentations.tagged_segments(self.paint_node, PAINT)

    def segment_id(self, label: int) -> str | None:
        return segmentations.segment_id(self.paint_node, PAINT, label)

    def save(self) -> bool:
        """Write new strokes to the store; returns whether there were any. Deleting a segment erases nothing."""
        if not self._is_in_place(self.paint_node):
            return False
        # Paint belongs to voxels of the volume, wherever a transform shows them.
        parent = self.paint_node.GetTransformNodeID()
        if parent:
            self.paint_node.SetAndObserveTransformNodeID(None)
        segments = self._segments()
        labels = segmentations.read_segments(
            self.paint_node, segments, self.grid, earlier=lambda: self.labels
        ).array
        if parent:
            self.paint_node.SetAndObserveTransformNodeID(parent)
        for lost in set(_PAINT_LOOKS) - set(segments.values()):
            labels[(self.labels == lost) & (labels == UNKNOWN)] = lost
        if np.array_equal(labels, self.labels):
            return False
        self._store.write(self.box, labels, before=self.labels)
        self.labels = labels
        if len(segments) == len(_PAINT_LOOKS) and self.paint_node.GetSegmentation().GetNumberOfLayers() > 1:
            self.set_labels(labels)  # an overlap that stayed would count as a new stroke at each save
        self._show_suggestion()
        return True

    def set_labels(self, labels: np.ndarray) -> None:
        volume = Volume(labels, self.grid)
        segmentations.write_segmentation(volume, self.paint_node, PAINT, _PAINT_LOOKS, show_3d=False)

    def suggest(self, threshold: float, overlay: np.ndarray | None = None) -> None:
        """Show a new `overlay` of probability (0 to 255) and classes, or the last one at another threshold."""
        if overlay is not None:
            self.probability, self.classes = overlay
            if self.uncertainty_node is not None:
                nodes.write_volume(Volume(entropy(overlay[0]), self.grid), self.uncertainty_node)
        if self.probability is not None:
            self._likely = without_specks(bridged(self.probability, threshold), threshold)
            self._show_suggestion()

    def _show_suggestion(self) -> None:
        self.suggested = self._likely & (self.labels == UNKNOWN)
        if self.suggestion_node.GetScene() is not None:
            volume = Volume(self.suggested_as(VESSEL), self.grid)
            segmentations.write_segmentation(
                volume, self.suggestion_node, SUGGESTION, _SUGGESTION_LOOKS, show_3d=False
            )

    def suggested_as(self, otherwise: int) -> np.ndarray:
        """The class of each suggested voxel."""
        return np.where(self.classes > 0, self.classes, np.uint8(otherwise)) * self.suggested

    def show_paint(self, shown: bool) -> None:
        """Paint and suggestions make way for a comparison."""
        for node in (self.paint_node, self.suggestion_node):
            if node.GetScene() is not None:
                node.GetDisplayNode().SetVisibility2D(shown)

    def show_uncertainty(self, shown: bool) -> None:
        if not shown or self.probability is None:
            remove_nodes(self.uncertainty_node)
            self.uncertainty_node = None
        elif self.uncertainty_node is None:
            node = unsaved(nodes.add_volume(Volume(entropy(self.probability), self.grid), "Uncertainty"))
            display = node.GetDisplayNode()
            display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeMagenta")
            display.AutoWindowLevelOff()
            display.SetWindowLevelMinMax(0, 255)
            display.SetThreshold(_LEAST_ENTROPY_SHOWN, 255)
            display.ApplyThresholdOn()
            slicer.util.setSliceViewerLayers(foreground=node, foregroundOpacity=0.7)
            self.uncertainty_node = node

    @property
    def is_in_3d(self) -> bool:
        return bool(self.paint_node.GetSegmentation().ContainsRepresentation(surfaces.SURFACE))

    def show_in_3d(self, shown: bool) -> None:
        """Only the vessels, which the background would hide."""
        if shown:
            self.paint_node.GetDisplayNode().SetSegmentVisibility3D(self.segment_id(BACKGROUND), False)
            segmentations.show_in_3d(self.paint_node)
        else:
            self.paint_node.RemoveClosedSurfaceRepresentation()

    def in_view(self, slice_node: Any) -> np.ndarray:
        """The voxels that a slice view shows, at any angle and zoom."""
        to_view = np.linalg.solve(
            slicer.util.arrayFromVTKMatrix(slice_node.GetXYToRAS()), self.grid.index_to_ras
        )
        indices = np.ogrid[tuple(slice(n) for n in self.grid.shape)]
        x, y, depth = (
            sum(np.float32(row[axis]) * indices[axis].astype(np.float32) for axis in range(3)) + row[3]
            for row in to_view[:3]
        )
        width, height, _ = slice_node.GetDimensions()
        # A view that lies exactly between two slices, as a freshly centred one does, shows the upper one.
        step = to_view[2, np.abs(to_view[2, :3]).argmax()]
        reach = np.abs(to_view[:2, :3]).max() / 2  # a voxel that is partly in view counts
        within = (abs(x - width / 2) <= width / 2 + reach) & (abs(y - height / 2) <= height / 2 + reach)
        return within & (np.floor(0.501 - depth / step) == 0)

    def remove(self) -> None:
        remove_nodes(self.paint_node, self.suggestion_node, self.uncertainty_node, self.image_node)
