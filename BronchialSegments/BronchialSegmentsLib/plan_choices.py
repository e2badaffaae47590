"""The options of `plan_resection`, to and from the values that the panel's fields are bound to."""

import re
from collections.abc import Mapping
from typing import Any

from lungseg.extension.state import State

# The record's key for each option, and what stands there for "not given".
_OF_LESION = {
    "margin_mm": ("margin_mm", 0.0),
    "subsegments": ("plan_subsegments", False),
    "remove": ("remove", ""),
    "across_fissures": ("across_fissures", False),
}
# These are the same for every lesion.
_OF_PATIENT = {"blocked": ("blocked", ""), "fev1": ("fev1", 0.0), "dlco": ("dlco", 0.0)}


def choices_of(record: State) -> dict[str, Any]:
    choices: dict[str, Any] = {}
    for option, (key, unset) in (_OF_LESION | _OF_PATIENT).items():
        value = record[key]
        is_number = isinstance(unset, float)
        choices[option] = (
            re.findall(r"[^,;\s]+", value) if unset == "" else (value or None) if is_number else value
        )
    return choices


def shared_choices(choices: Mapping[str, Any]) -> dict[str, Any]:
    return {option: choices[option] for option in _OF_PATIENT}


def restore_choices(record: State, request: Mapping[str, Any], *, shared: bool = False) -> None:
    """Fill the fields from a plan's request: those of its lesion, and with `shared` the patient's too."""
    for option, (key, unset) in (_OF_LESION | (_OF_PATIENT if shared else {})).items():
        value = request.get(option) or unset
        record[key] = ", ".join(value) if isinstance(value, list) else value
