"""What the widget of every module has: its Designer file, steps, saved settings, messages, progress and keys."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from lungseg.errors import InputError
from lungseg.extension import background, unsaved_nodes
from lungseg.extension.bindings import Binding, bind
from lungseg.extension.child import explain
from lungseg.extension.clicks import ClickPicker, Point
from lungseg.extension.jobs import Job
from lungseg.extension.segmentations import discard_own_voxels
from lungseg.extension.state import State
from lungseg.extension.status import StatusStrip
from lungseg.extension.steps import Steps

# Other observers of a closing scene may still want to save its segmentations.
_AFTER_ALL_OTHERS = -1e6
_ECHO_MS = 10_000
# In heights of a line of text, so that the panel grows with the font.
_WIDTH_LINES, _LEAST_HEIGHT_LINES = 30, 20


class Panel(ScriptedLoadableModuleWidget, slicer.util.VTKObservationMixin):
    """Subclass it as `<Module>Widget`, set `logic_class`, and write `wire` and `refresh`.

    `ui` holds the widgets of Resources/UI/<Module>.ui by name. Its tab widget `stepTabs` has a page for each step.
    What lies above that, and the messages below it, stay in view; so nothing there may wrap its text.
    """

    logic_class: Callable[[], Any]

    def wire(self) -> None:
        """Connect the widgets, once."""

    def refresh(self) -> None:
        """Show the logic's present state. Runs on entry and after every action, job and scene change."""

    def show_step(self) -> None:
        """Bring the views in line with the step that has just been opened."""

    def setup(self) -> None:
        super().setup()
        self.logic = self.logic_class()
        self._bindings: list[Binding] = []
        self._shortcuts: list[Any] = []
        self._widgets_are_stale = self._is_removing = self._is_step_new = False
        self._refresh_timer = self.timer(self._refresh_now)
        self.picker = ClickPicker(self._on_picking_ended)
        self._picking, self._prompt, self._complaint = "", "", ""

        form = slicer.util.loadUI(self.resourcePath(f"UI/{self.moduleName}.ui"))
        # Slicer's dock would follow every change of the room that the form asks for, and scroll all of it.
        line_px = form.fontMetrics().height()
        form.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Ignored)
        form.setMinimumSize(_WIDTH_LINES * line_px, _LEAST_HEIGHT_LINES * line_px)
        self.layout.addWidget(form, 1)
        self.ui = slicer.util.childWidgetVariables(form)
        for name, widget in vars(self.ui).items():
            # Slicer's compound widgets pass the scene to their own parts, whose names start in upper case.
            if name[0].islower() and hasattr(widget, "setMRMLScene"):
                widget.setMRMLScene(slicer.mrmlScene)
        self.status = StatusStrip(form, self.logic.cancel)
        self.steps = Steps(self.ui.stepTabs, self.status.next_button, self._on_step_changed)

        self.logic.job_listeners.append(self._show_job)
        scene = slicer.mrmlScene
        for event in (scene.StartCloseEvent, scene.StartImportEvent):
            self.addObserver(scene, event, self._on_scene_replaced)
        for event in (scene.EndCloseEvent, scene.EndImportEvent, scene.EndBatchProcessEvent):
            self.addObserver(scene, event, self.request_refresh)
        self.addObserver(scene, scene.StartCloseEvent, discard_own_voxels, priority=_AFTER_ALL_OTHERS)
        self.addObserver(
            scene, scene.EndImportEvent, unsaved_nodes.remove_leftovers, priority=_AFTER_ALL_OTHERS
        )
        self.addObserver(scene, scene.StartImportEvent, unsaved_nodes.quieten_leftovers)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._before_removal)
        self.addObserver(scene, scene.NodeRemovedEvent, self._after_removal)
        self._observed_state = None
        self.shortcut("Escape", self._on_escape)
        unsaved_nodes.remove_leftovers()
        self.wire()
        self.request_refresh()  # a reloaded module is not entered again

    def enter(self) -> None:
        for shortcut in self._shortcuts:
            shortcut.enabled = True
        if self.status.text == self._complaint:
            self.say("")  # its cause may have been dealt with in another module
        self._refresh_now()

    def exit(self) -> None:
        self.put_tool_down()
        for shortcut in self._shortcuts:
            shortcut.enabled = False

    def cleanup(self) -> None:
        self.picker.cancel()
        self.removeObservers()
        self.logic.job_listeners.clear()
        while self.logic.busy:
            if self.logic.job.needs_scene:  # any other is saving the user's work
                self.logic.cancel()
            self.logic.job.wait()
        background.forget(self.request_refresh)
        self._refresh_timer.stop()
        for shortcut in self._shortcuts:
            shortcut.enabled = False
            shortcut.deleteLater()

    def say(self, text: str, *, error: bool = False) -> None:
        """Show a message until the next action."""
        self.status.say(text, error=error)
        self._echo(text)

    def _echo(self, text: str) -> None:
        """A job can go on while another module is open."""
        if not self.parent.isEntered and self.logic.job:
            slicer.util.showStatusMessage(" ".join(text.split()), _ECHO_MS)

    def attempt(self, action: Callable[..., object], *arguments: Any) -> None:
        """Do what the user asked. A failure becomes a message; only a bug also reaches Slicer's log."""
        self.say("")
        self._guarded(action, *arguments)
        self.request_refresh()

    def _guarded(self, action: Callable[..., object], *arguments: Any) -> None:
        try:
            # A view whose drawing is overdue draws at each change of the scene, without waiting for the event loop.
            with slicer.util.RenderBlocker():
                action(*arguments)
        except Exception as error:
            self.say(explain(error), error=True)
            if not isinstance(error, InputError | OSError):
                raise

    def on_click(self, button: Any, action: Callable[[], object], keys: str | None = None) -> None:
        """Attempt `action` when `button` is clicked, or `keys` are pressed while it is enabled."""
        button.connect("clicked()", lambda: self.attempt(action))
        if keys:
            self.on_keys(keys, lambda: button)
            shown = qt.QKeySequence(keys).toString(qt.QKeySequence.NativeText)
            button.toolTip = f"{button.toolTip or button.text} ({shown})"

    def on_keys(self, keys: str, find_button: Callable[[], Any]) -> None:
        """Let `keys` go to a button's step and press it, if it is enabled."""
        self._add_shortcut(keys, lambda: self._press(find_button()))

    def _press(self, button: Any) -> None:
        if button.enabled:
            self.steps.open(button)
            button.click()

    def _on_step_changed(self) -> None:
        self.put_tool_down()
        self.request_step()

    def request_step(self) -> None:
        """Call `show_step` after the next refresh."""
        self._is_step_new = True
        self.request_refresh()

    def pick(self, button: Any, prompt: str, on_points: Callable[[list[Point]], object], **how: bool) -> None:
        """Wait for a click or a curve and attempt `on_points`; if `button` is waiting already, stop instead.

        `how` takes the options of `ClickPicker.start`.
        """
        was_waiting = self.is_picking(button)
        self.put_tool_down()
        if not was_waiting:
            self.picker.start(lambda points: self.attempt(on_points, points), **how)
            self._picking, self._prompt = button.objectName, prompt and f"{prompt} Esc cancels."
            if prompt:
                self.say(self._prompt)

    def is_picking(self, button: Any) -> bool:
        return self.picker.active and self._picking == button.objectName

    def put_tool_down(self) -> None:
        """Give the mouse back to the views."""
        self.picker.cancel()

    def _on_escape(self) -> None:
        self.put_tool_down()
        # The views do not get a key that is a shortcut, and the user may be placing a markup of their own.
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()

    def _on_picking_ended(self) -> None:
        if self.status.text == self._prompt and not self.picker.active:
            self.say("")
        self.request_refresh()

    def shortcut(self, keys: str, action: Callable[[], object]) -> None:
        """Attempt `action` on a key combination such as "Ctrl+Z", while this module is the open one."""
        self._add_shortcut(keys, lambda: self.attempt(action))

    def _add_shortcut(self, keys: str, receiver: Callable[[], None]) -> None:
        shortcut = qt.QShortcut(slicer.util.mainWindow() or self.parent)
        shortcut.setKey(qt.QKeySequence(keys))
        shortcut.enabled, shortcut.autoRepeat = self.parent.isEntered, False
        shortcut.connect("activated()", receiver)
        self._shortcuts.append(shortcut)

    def bind(
        self, widget: Any, key: str, on_change: Callable[[], object] | None = None, state: State | None = None
    ) -> None:
        """Keep a widget and a key (for a node selector, a role) of `state`, by default the logic's, equal.

        `on_change` is attempted after the widget has changed the state.
        """

        def store() -> None:
            if binding.is_edited():
                binding.store()
                if on_change:
                    on_change()

        def edited() -> None:
            if not (self._widgets_are_stale or self._is_removing):
                self._guarded(store)
                self.request_refresh()

        binding = bind(widget, state or self.logic.state, key, edited)
        self._bindings.append(binding)

    def timer(self, action: Callable[[], object], delay_ms: int = 0) -> Any:
        """A single-shot timer: however often it is started, `action` runs once after the last start."""
        timer = qt.QTimer(self.parent)
        timer.setSingleShot(True)
        timer.setInterval(delay_ms)
        timer.connect("timeout()", action)
        return timer

    def request_refresh(self, *_: Any) -> None:
        """Refresh once the event loop is reached. Also serves as a VTK observer."""
        self._refresh_timer.start()

    def _on_scene_replaced(self, *_: Any) -> None:
        # Node selectors jump to whatever node arrives first, which must not overwrite the saved choice.
        self._widgets_are_stale = True
        self.picker.cancel()
        self.say("")

    def _before_removal(self, *_: Any) -> None:
        # A selector whose node is deleted jumps to a neighbour, which may be another patient's.
        self._is_removing = True

    def _after_removal(self, *_: Any) -> None:
        self._is_removing = False
        self.request_refresh()

    def _refresh_now(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing() or not self.parent.isEntered:
            return
        node = self.logic.state.parameter_node
        if node is not self._observed_state:
            self._observed_state = node
            self.addObserver(node, "ModifiedEvent", self.request_refresh)
        self._widgets_are_stale = True
        try:
            for binding in self._bindings:
                self._guarded(binding.show)
        finally:
            self._widgets_are_stale = False
        said = self.status.text
        self._guarded(self.refresh)
        if self.status.is_error and self.status.text != said:
            self._complaint = self.status.text
        self.steps.refresh()
        if self._is_step_new:
            self._is_step_new = False
            self._guarded(self.show_step)
        if self.logic.notices:
            self.say("\n".join([self.status.text, *self.logic.notices]).strip(), error=self.status.is_error)
            self.logic.notices.clear()

    def _show_job(self, job: Job) -> None:
        self.status.show_job(self.logic.job)
        if job.running:
            self._echo(f"{job.stage} {job.fraction:.0%}" if job.fraction else job.stage)
            if job.notes:
                self.say("\n".join(job.notes[-3:]))
            return
        if job.error and not job.cancelled:
            self.say(job.error, error=True)
        elif job.cancelled:
            self.say("Cancelled.")
        else:
            self._echo(self.status.text)
        self.request_refresh()
