"""The part of the panel that teaches the chest models, and goes back."""

from functools import partial

from lungseg.active.settings import Kind
from lungseg.active.summaries import describe_taught
from lungseg.extension.panel import Panel
from lungseg.extension.requirements import ensure_requirements
from lungseg.networks import taught


class Teaching:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._ui = panel, panel.ui
        self._back_buttons = {"lobes": self._ui.lobesBackButton, "names": self._ui.namesBackButton}
        panel.on_click(self._ui.teachButton, self._teach)
        for part, button in self._back_buttons.items():
            panel.on_click(button, partial(self._go_back, part))

    def refresh(self) -> None:
        ui, logic = self._ui, self._panel.logic
        if logic.study is None or self._panel.steps.current != ui.resultsStep:
            return
        in_use = taught.parts_in_use()
        ui.teachGroup.visible = bool(in_use) or Kind.CHEST in logic.study.kinds()
        trials = [*map(str, logic.study.trials()[-len(taught.PARTS) :])]
        ui.teachLabel.text = "\n".join([*trials, describe_taught()])
        ui.teachButton.enabled = not logic.busy
        for part, button in self._back_buttons.items():
            button.enabled = part in in_use and not logic.busy

    def _teach(self) -> None:
        ensure_requirements()
        self._panel.logic.teach(lambda _: self._panel.say(describe_taught()))

    def _go_back(self, part: str) -> None:
        taught.go_back(part)
        self._panel.say(describe_taught())
