"""The LungSegTools module without its panel."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import slicer

from lungseg.chest.stage_table import STAGES
from lungseg.errors import InputError
from lungseg.extension.logic import Logic
from LungSegToolsLib import resected, vessel_views
from LungSegToolsLib.tasks import measure_in_ct

if TYPE_CHECKING:
    from lungseg.bronchi.measures import Measure

_TASKS = "LungSegToolsLib.tasks"
# The attribute that marks the nodes of BronchialSegments, which would cover these.
CASE_PART = "lungseg.case_part"
MODEL_KEYS = (*STAGES, "device")


class LungSegToolsLogic(Logic):
    """In Slicer's Python console:

    logic = slicer.util.getModuleLogic("LungSegTools")
    logic.segment(getNode("CTChest")); logic.wait()
    logic.export("C:/results"); logic.wait()
    """

    defaults: ClassVar = dict.fromkeys(MODEL_KEYS, "auto") | {
        "format": "results",
        "shown": "lobes",
        "vessels": True,
    }

    def __init__(self) -> None:
        super().__init__()
        self._measured: tuple[object, list[Measure]] = (None, [])
        self.resected = resected.Statement(lambda: self.ct)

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

    def segment(self, ct: Any = None, then: Callable[[], object] = lambda: None) -> None:
        """Start finding the lungs, lobes, airways and vessels of `ct`, or of the selected CT."""
        from lungseg.extension import nodes, segmentations, views
        from LungSegToolsLib import agreement, results

        ct = ct or self.ct
        volume, stamp = nodes.read_volume(ct, copy=False), segmentations.stamp(ct)
        placed = results.placement(ct)
        self.state.set_node("ct", ct)
        stated = self.resected.segments()

        def add(found: dict[str, Any]) -> None:
            # The CT may have been deleted meanwhile, which is no reason to lose the result.
            owner = ct if ct.GetScene() else None
            results.add_results(
                owner,
                found["masks"],
                models=found["models"],
                warnings=found["warnings"],
                resected=stated,
                fissures=found["fissures"],
                placed=placed,
            )
            for kind in vessel_views.KINDS if owner else ():  # those of an earlier run are not this one's
                if earlier := results.node_of(ct, kind):
                    earlier.SetDisplayVisibility(False)
                    ct.SetNodeReferenceID(f"lungseg.{kind}", None)
            results.add_results(
                owner,
                found["vessels"],
                models=found["models"],
                warnings=found["vessel_warnings"],
                visible=False,
                placed=placed,
            )
            views.frame_in_3d(*found["masks"]["lungs"].trimmed(margin_mm=15).grid.bounds_ras())
            if owner:
                agreement.trust(ct)
                self.show("lobes")
                if stamp == segmentations.stamp(ct) and not results.has_moved(ct, placed):
                    self._measured = self.stamp(ct), found["measures"]
                results.show_ct(ct, lung_window=True)
                then()

        self.start_job(
            f"{_TASKS}:segment",
            add,
            ct=volume,
            models=self.models,
            resected=stated,
            vessels=self.state["vessels"],
        )

    def show(self, kind: str) -> None:
        """Show the selected CT's lungs, lobes or one of `vessel_views.VIEWS` with its airways, or these alone."""
        from lungseg.extension import segmentations

        self.state["shown"] = kind
        for node in slicer.util.getNodesByClass("vtkMRMLDisplayableNode"):
            if node.GetAttribute(CASE_PART):
                node.SetDisplayVisibility(False)
        for own, node in self.results.items():
            node.SetDisplayVisibility(is_shown := own in (kind, "airways", *vessel_views.kinds_in(kind)))
            if is_shown:
                segmentations.show_in_3d(node)
            if own in vessel_views.KINDS:
                vessel_views.dress(node, own, by_segment=own == kind)

    def measures(self) -> "list[Measure]":
        """Volumes and densities of the selected CT's masks, with the edits made to them."""
        if not self.results:
            return []
        self.reconcile()
        return self.measuring()()

    def measuring(self) -> "Callable[[], list[Measure]]":
        """Read the masks now, and give the rest of `measures` as work that needs no scene."""
        from lungseg.extension.nodes import read_volume
        from LungSegToolsLib.results import read_results

        stamp, rows = self._measured
        if stamp == self.stamp(self.ct):
            return lambda: rows
        return partial(measure_in_ct, read_results(self.ct, STAGES), read_volume(self.ct, copy=False))

    def reconcile(self) -> None:
        """Let the lungs follow an edit of the lobes, or the other way."""
        from LungSegToolsLib.agreement import reconcile

        self.notices += reconcile(self.ct)

    @staticmethod
    def stamp(ct: Any) -> object:
        """Changes whenever the measures of a CT may have."""
        from lungseg.extension.segmentations import stamp
        from LungSegToolsLib import results

        return results.placement(ct), [stamp(node) for node in (ct, *results.nodes_of(ct).values())]

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(line for origin in self._origins() for line in origin["warnings"]))

    @property
    def lobes_origin(self) -> dict[str, Any]:
        """What `results.add_results` was told of the selected CT's lobes."""
        from LungSegToolsLib.results import origin_of

        return origin_of(self.results["lobes"]) if "lobes" in self.results else {}

    def outdated(self, present: Collection[int]) -> str:
        """Why lobes of which these are `present` are not those of the operation that is stated; else empty."""
        try:
            fail = resected.contradicts(self.resected.segments(), self.lobes_origin.get("resected"), present)
        except InputError as error:
            return str(error)
        return "The lobes were found for another operation than the one stated; press Segment again." * fail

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
        self.reconcile()
        arguments = {
            "masks": results.read_results(self.ct, cropped=True),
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
            self.start_file_job(f"{_TASKS}:export_as", format=format, **arguments)
