"""What the scene shows of a project's results: the whole-volume mask, the graph, and two models side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from HiPCTVesselsLib.graph_view import GraphView
from lungseg.extension.nodes import remove_nodes
from lungseg.extension.unsaved_nodes import unsaved
from lungseg.imaging.volume import Grid, Volume
from lungseg.vessels.classes import CLASSES

CLASS_LOOKS = {label: (each.name.capitalize(), each.colour) for label, each in CLASSES.items()}
# Of voxels that the first model alone finds, the second alone, and both.
COMPARISON_COLOURS = ((255, 0, 255), (0, 255, 255), (255, 255, 255))


class Results:
    """`summaries` go by class. `agreement` is Dice between two models, and the voxels that only each finds."""

    def __init__(self) -> None:
        self.summaries: Mapping[str, Mapping[str, float | None]] = {}
        self.graph: GraphView | None = None
        self.agreement: tuple[float, int, int] | None = None
        self._mask_node: Any = None
        self._comparison_node: Any = None

    @property
    def mask_display(self) -> Any:
        return self._mask_node.GetDisplayNode() if self._mask_node and self._mask_node.GetScene() else None

    def show_mask(self, mask: Volume) -> None:
        """A new mask outdates the measures."""
        from lungseg.extension.segmentations import add_segmentation

        self.show_graph(None, {})
        remove_nodes(self._mask_node)
        looks = {label: look for label, look in CLASS_LOOKS.items() if (mask.array == label).any()}
        self._mask_node = unsaved(
            add_segmentation(mask, "Vessels (overview)", "vessels", looks or CLASS_LOOKS)
        )

    def show_graph(
        self, graph: GraphView | None, summaries: Mapping[str, Mapping[str, float | None]]
    ) -> None:
        if self.graph:
            self.graph.remove()
        self.graph, self.summaries = graph, summaries

    def show_in_3d(self, *, mask: bool, graph: bool) -> None:
        if self.mask_display:
            self.mask_display.SetVisibility3D(mask)
        if self.graph and self.graph.in_scene:
            self.graph.node.GetDisplayNode().SetVisibility(graph)

    def show_comparison(self, masks: np.ndarray, grid: Grid, names: tuple[str, str]) -> None:
        from lungseg.extension.segmentations import add_segmentation

        self.end_comparison()
        found = (masks[0] + 2 * masks[1]).astype(np.uint8)
        _, first, second, both = np.bincount(found.ravel(), minlength=4).tolist()
        titles = (f"Only {names[0]}", f"Only {names[1]}", "Both")
        looks = dict(enumerate(zip(titles, COMPARISON_COLOURS, strict=True), 1))
        node = add_segmentation(Volume(found, grid), "Comparison", "vessel_comparison", looks, show_3d=False)
        self._comparison_node = unsaved(node)
        self.agreement = (2 * both / (2 * both + first + second) if found.any() else 1.0, first, second)

    def end_comparison(self) -> None:
        remove_nodes(self._comparison_node)
        self._comparison_node = self.agreement = None

    def remove(self) -> None:
        self.end_comparison()
        self.show_graph(None, {})
        remove_nodes(self._mask_node)
        self._mask_node = None
