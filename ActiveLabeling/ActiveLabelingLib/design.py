"""The part of the panel where the lead says who reads what, and which class is the finding."""

from typing import Any

import slicer

from lungseg.active.settings import Settings, double_reading
from lungseg.active.summaries import describe_settings
from lungseg.extension.bindings import set_choices
from lungseg.extension.panel import Panel

_ONCE, _OTHER = "once", "other"
_PLANS = {
    _ONCE: "No case",
    "test": "The test cases",
    "20%": "A fifth of the cases",
    "test,20%": "The test cases and a fifth of the others",
    "all": "All cases",
}


class Design:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._ui = panel, panel.ui
        self._shown: Settings | None = None
        self._ui.doubleBox.connect("activated(int)", lambda _: panel.attempt(self._change_plan))
        self._ui.positiveBox.connect("activated(int)", lambda _: panel.attempt(self._change_positive))

    def refresh(self) -> None:
        ui, study = self._ui, self._panel.logic.study
        ui.designGroup.visible = study is not None
        if study is None or (settings := study.settings) == self._shown:
            return
        self._shown = settings
        plan = next((key for key in _PLANS if _has_plan(settings, key)), _OTHER)
        set_choices(ui.doubleBox, _PLANS | ({_OTHER: "As set on the command line"} if plan == _OTHER else {}))
        ui.doubleBox.setCurrentIndex(ui.doubleBox.findData(plan))
        classes = {name: name for name in settings.classes}
        set_choices(ui.positiveBox, classes if settings.positive else {"": "Not named", **classes})
        ui.positiveBox.setCurrentIndex(ui.positiveBox.findData(settings.positive))
        ui.positiveBox.enabled = len(classes) == 2

    def _change_plan(self) -> None:
        plan, settings = self._ui.doubleBox.currentData, self._panel.logic.opened().settings
        if plan != _OTHER and not _has_plan(settings, plan):
            self._change(
                {"readers": 1}
                if plan == _ONCE
                else {"readers": max(settings.readers, 2), **double_reading(plan)}
            )

    def _change_positive(self) -> None:
        if (name := self._ui.positiveBox.currentData) != self._panel.logic.opened().settings.positive:
            self._change({"positive": name})

    def _change(self, choices: dict[str, Any]) -> None:
        study, self._shown = self._panel.logic.opened(), None
        question = "This changes the study for everyone who works in it. No label is lost. Go on?"
        if not study.last_label() or slicer.util.confirmYesNoDisplay(question, "LungSegTools"):
            study.change(**choices)
            self._panel.say(describe_settings(study.settings))


def _has_plan(settings: Settings, plan: str) -> bool:
    if plan == _ONCE or settings.readers == 1:
        return (plan == _ONCE) == (settings.readers == 1)
    return all(getattr(settings, name) == value for name, value in double_reading(plan).items())
