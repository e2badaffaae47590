"""Each case in a scene has a parameter node of its own, so that a second patient never replaces the first."""

from collections.abc import Callable
from typing import Any

import slicer

from BronchialSegmentsLib.display import OUTPUT_ROLES
from lungseg.extension.layers import discard_voxels
from lungseg.extension.nodes import remove_nodes
from lungseg.extension.segmentations import DISPOSABLE, save_cropped
from lungseg.extension.state import State
from lungseg.extension.unsaved_nodes import unsaved
from LungSegToolsLib.logic import CASE_PART
from LungSegToolsLib.results import nodes_of

_MARK = "lungseg.case"
# Beside these values, a record refers to its input nodes (ct, the masks, lesion) and to its outputs.
_DEFAULTS: dict[str, Any] = {
    "snapshot": None,
    "corrections": [],
    "reviewed": [],
    "undo": [],
    "redo": [],
    "inputs": {},  # a fingerprint of each input when the case was made
    "resected": None,  # the segments that were then stated to be
    "checksums": {},  # of each lobe's borders as they were computed
    "folder": "",  # where it was opened from
    "is_saved": False,  # to that folder
    "planned": False,  # at any time
    "plans": {},
    "chosen_lesion": "",
    "linked_lesion": "",  # the one that follows the node `lesion`
    "lesion_print": [],  # of that node when it was last planned
    "scope_mm": 4.0,
    "lesion_segment": "",
    "diameter_mm": 15.0,
    "margin_mm": 0.0,
    "plan_subsegments": False,
    "across_fissures": False,
    "remove": "",
    "blocked": "",
    "fev1": 0.0,
    "dlco": 0.0,
}


def record_state(find_node: Callable[[], Any]) -> State:
    return State(find_node, _DEFAULTS)


def all_records() -> list[Any]:
    return [
        node for node in slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode") if node.GetAttribute(_MARK)
    ]


def find_record(ct: Any, airways: Any) -> Any:
    """The case of a CT; failing that, the one made from these airways."""
    records = all_records()[::-1]
    for record in records:
        if ct and record.GetNodeReference("ct") is ct:
            return record
    for record in records:
        if (
            airways
            and record.GetNodeReference("airways") is airways
            and not (ct and record.GetNodeReference("ct"))
        ):
            return record
    # A case whose inputs have all been deleted still holds its corrections.
    orphans = (r for r in records if not (r.GetNodeReference("ct") or r.GetNodeReference("airways")))
    return None if ct or airways else next((r for r in orphans if r.GetNodeReference("bronchi")), None)


def add_record() -> Any:
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode", "BronchialSegments case")
    node.SetAttribute(_MARK, "1")
    return node


def own_node(record: State, role: str, class_name: str, title: str, *, stored: bool = True) -> Any:
    """The record's node of that role, which is made if it is not there."""
    node = record.node(role)
    if node is None:
        scene, subject = slicer.mrmlScene, record.node("ct") or record.node("airways")
        name = f"{subject.GetName()} {title}" if subject else title.capitalize()
        node = scene.AddNewNodeByClass(class_name, scene.GenerateUniqueName(name))
        node.CreateDefaultDisplayNodes()
        if stored and node.IsA("vtkMRMLSegmentationNode"):
            save_cropped(node)
        node.SetAttribute(CASE_PART, "1")
        record.set_node(role, node)
    return node


def mirror_node(record: State, role: str, class_name: str, title: str) -> Any:
    """`own_node` for what is drawn from the case whenever it is needed, and so is not saved."""
    if (node := record.node(role)) is None:
        node = unsaved(own_node(record, role, class_name, title, stored=False))
        node.SetAttribute(DISPOSABLE, "1")
    return node


def remove_case(record: State) -> None:
    """Take a case out of the scene, with its CT and masks. A lesion mask that the user made stays."""
    ct = record.node("ct")
    own = [
        *map(record.node, (*OUTPUT_ROLES, "lesion_point", "lesion_paint", "airways", "lobes")),
        record.parameter_node,
    ]
    for node in filter(None, [*own, *(nodes_of(ct).values() if ct else ()), ct]):
        remove_nodes(node)
        if node.IsA("vtkMRMLSegmentationNode"):
            discard_voxels(node)
