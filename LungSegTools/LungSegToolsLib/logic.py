"""The LungSegTools module without its panel."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import slicer

from lungseg.errors import InputError
from lungseg.extension.logic import Logic

if TYPE_CHECKING:
    from lungseg.bronchi.measures import Measure

_TASKS = "LungSegToolsLib.tasks"
# The attribute that marks the nodes of BronchialSegments, which would cover these.
CASE_PART = "lungseg.case_part"
MODEL_KEYS = ("lungs", "lobes", "airways", "device")


class LungSegToolsLogic(Logic):
    """In Slicer's Python console:

    logic = slicer.util.getModuleLogic("LungSegTools")
    logic.segment(getNode("CTChest")); logic.wait()
    logic.export("C:/results"); logic.wait()
    """

    defaults: ClassVar = dict.fromkeys(MODEL_KEYS, "auto") | {"format": "results", "shown": "lobes"}

    def __init__(self) -> None:
        super().__init__()
        self._measured: tuple[object, list[Measure]] = (None, [])

    @property
    def ct(self) -> Any:
        return self.state.node("ct")

    @property
    def models(self) -> dict[str, str]:
        """The model of each stage and the device. BronchialSegments uses the same."""
        return {key: self.state[key] for key in MODEL_KEYS}

    @property
    def results(self) -> dict[str, Any]:
        """The segmentation nodes of the selected CT, by kind."""
        if self.ct is None:
            return {}
        from LungSegToolsLib import results

        return results.nodes_of(self.ct)

    def segment(self, ct: Any = None) -> None:
        """Start finding the lungs, lobes and airways of `ct`, or of the selected CT."""
        from lungseg.extension import nodes, segmentations, views
        from LungSegToolsLib import results

        ct = ct or self.ct
        volume, stamp = nodes.read_volume(ct, copy=False), segmentations.stamp(ct)
        placed = results.placement(ct)
        self.state.set_node("ct", ct)

        def add(found: dict[str, Any]) -> None:
            # The CT may have been deleted meanwhile, which is no reason to lose the result.
            owner = ct if ct.GetScene() else None
            results.add_results(
                owner, found["masks"], models=found["models"], warnings=found["warnings"], placed=placed
            )
            views.frame_in_3d(*found["masks"]["lungs"].trimmed(margin_mm=25).grid.bounds_ras())
            if owner:
                self.show("lobes")
                if stamp == segmentations.stamp(ct) and not results.has_moved(ct, placed):
                    self._measured = self._stamp(ct), found["measures"]
                results.show_ct(ct, lung_window=True)

        self.start_job(f"{_TASKS}:segment", add, ct=volume, models=self.models)

    def show(self, kind: str) -> None:
        """Show the selected CT's lungs or lobes with its airways, or its airways alone."""
        from lungseg.extension import segmentations

        self.state["shown"] = kind
        for node in slicer.util.getNodesByClass("vtkMRMLDisplayableNode"):
            if node.GetAttribute(CASE_PART):
                node.SetDisplayVisibility(False)
        for own, node in self.results.items():
            node.SetDisplayVisibility(own in (kind, "airways"))
            if own in (kind, "airways"):
                segmentations.show_in_3d(node)

    def measures(self) -> "list[Measure]":
        """Volumes and densities of the selected CT's masks, with the edits made to them."""
        if not self.results:
            return []
        if self._measured[0] != self._stamp(self.ct):
            from lungseg.bronchi.measures import measure
            from lungseg.extension.nodes import read_volume
            from lungseg.imaging.ct import as_hounsfield
            from LungSegToolsLib.results import read_results

            rows = measure(read_results(self.ct), as_hounsfield(read_volume(self.ct, copy=False)))
            self._measured = self._stamp(self.ct), rows
        return self._measured[1]

    @staticmethod
    def _stamp(ct: Any) -> object:
        from lungseg.extension.segmentations import stamp
        from LungSegToolsLib import results

        return results.placement(ct), [stamp(node) for node in (ct, *results.nodes_of(ct).values())]

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(line for origin in self._origins() for line in origin["warnings"]))

    def _origins(self) -> list[dict[str, Any]]:
        if not self.results:
            return []
        from LungSegToolsLib.results import origin_of

        return [origin_of(node) for node in self.results.values()]

    def export(self, folder: Path | str, format: str = "results") -> None:
        """Start writing the masks as they are now: "results" (with tables and the report) or a format of
        `lungseg export`."""
        from lungseg.extension.nodes import read_volume
        from LungSegToolsLib import results

        if not self.results:
            raise InputError("This CT has not been segmented; press Segment first.")
        arguments = {
            "masks": results.read_results(self.ct),
            "folder": Path(folder).absolute(),
            "ct": read_volume(self.ct, copy=False),
            "source": results.source_of(self.ct),
        }
        if format == "results":
            models = {stage: name for origin in self._origins() for stage, name in origin["models"].items()}
            self.start_file_job(
                f"{_TASKS}:export_results", models=models, warnings=self.warnings, **arguments
            )
        else:
            self.start_file_job(f"{_TASKS}:export_masks", format=format, **arguments)
