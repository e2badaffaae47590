"""An annotator's sitting: the open study, the case in view and the way back."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import slicer

from ActiveLabelingLib.chest_review import ChestReview
from ActiveLabelingLib.images import Images
from ActiveLabelingLib.viewer import Viewer
from lungseg import progress
from lungseg.active.annotator import Annotator
from lungseg.active.records import Case, Listing, Round, Source
from lungseg.active.settings import DONE, Kind
from lungseg.active.study import Study
from lungseg.active.trials import Trial
from lungseg.errors import InputError
from lungseg.extension.logic import Logic

# More unreadable images in a row than this means that their drive is away, not that each is at fault.
MAX_SET_ASIDE_IN_A_ROW = 5


class UnreadableCaseError(InputError):
    """The case has been set aside."""


class ActiveLabelingLogic(Logic):
    defaults: ClassVar = {"study": "", "retrain_after_batch": True, "device": "auto"}

    def __init__(self) -> None:
        super().__init__()
        self.viewer, self.images = Viewer(), Images()
        self.study: Study | None = None
        self.annotator_name: str | None = None
        # Called when a case comes back from another module, with whether it is done.
        self.on_return: Callable[[str, bool], None] = self.take_back
        self.chests = ChestReview(lambda name, done: self.on_return(name, done))
        self.set_aside: list[str] = []
        # The size of the nodule in view, or why it seems to be none.
        self.description = ""
        self._shown: Case | None = None
        self._visited: list[str] = []
        self._revealed: set[str] = set()
        self._label_at_last_try = 0

    def open(self, folder: Path | str) -> None:
        study = Study(folder)
        self.close()
        self.study = study

    def close(self) -> None:
        if self.study:
            # A claim that cannot be given back expires.
            with suppress(InputError):
                self.put_down()
            self.study.close()
        self.images.clear()
        self.study, self._visited, self._revealed, self._label_at_last_try = None, [], set(), 0

    def opened(self) -> Study:
        if self.study is None:
            raise InputError("No study is open; open or create one.")
        return self.study

    @property
    def annotator(self) -> Annotator:
        return Annotator(self.opened(), self.annotator_name)

    def set_annotator(self, name: str) -> None:
        """The case, the way back and the guesses seen belong to whoever was here before."""
        if name != self.annotator_name:
            if self.study:
                self.put_down()
            self.annotator_name, self._visited, self._revealed = name, [], set()

    @property
    def case(self) -> Case | None:
        """The case in hand, as it now is in the study."""
        if self.study and self._shown and (not self._shown.kind.is_classified or self.viewer.has_case):
            return self.study.case_by_id(self._shown.id)
        return None

    @property
    def can_go_back(self) -> bool:
        return bool(self._visited)

    @property
    def guess_is_revealed(self) -> bool:
        return self._shown is not None and self._shown.name in self._revealed

    def next_case(self, listing: Listing = Listing.QUEUE) -> Case | None:
        """Show the best free case of the queue, the test cases or the disputed ones.

        After the last test case comes the queue. `set_aside` names any case that was passed over.
        """
        annotator, self.set_aside = self.annotator, []
        while case := annotator.next_case(listing) or (
            annotator.next_case() if listing == Listing.TEST else None
        ):
            try:
                return self.show(case.name)
            except UnreadableCaseError as error:
                self.set_aside.append(str(error))
                if len(self.set_aside) == MAX_SET_ASIDE_IN_A_ROW:
                    raise InputError(f"Case after case cannot be read; check their drive. {error}") from error
        self.put_down()
        return None

    def show(self, name: str) -> Case:
        """Claim a case, finished or not, and show it."""
        study, case = self.opened(), self.annotator.claim(name)
        source = study.source(case)
        if not case.kind.is_classified:
            self._lend(case, source)
            return case
        try:
            ct, found = self.images.get(source)
        except (InputError, OSError) as error:
            study.set_aside(case, str(error))
            self.put_down()
            raise UnreadableCaseError(f"{case.name} is set aside: {error}") from error
        if self._shown is None or self._shown.name != case.name:
            self._leave()
        self.viewer.show(case.name, ct, found.centre_ras.tolist(), is_nodule=case.kind == Kind.NODULE)
        self._shown, self.description = case, found.description if case.kind == Kind.NODULE else ""
        self._read_ahead(case)
        return case

    def put_down(self) -> None:
        """Show nothing, and free the case for the others."""
        self._leave()
        self.viewer.clear()
        self.chests.hide()
        self.annotator.release()

    def label(self, label: str, *, comment: str = "", adjudicate: bool = False) -> Case:
        """Label the case in view. Returns it as it was; from now on its guess counts as seen."""
        case = self._in_hand()
        if case.kind.is_classified and not self.viewer.is_in_view:
            self.show(case.name)
            raise InputError(f"The views showed another image; {case.name} is back, so look and label again.")
        if adjudicate:
            before = self.annotator.adjudicate(
                case.name, label, comment=comment, saw_guess=self.guess_is_revealed
            )
        else:
            # The panel shows a settled label, and who gave it.
            saw_others = (
                case.labelled_by or self.annotator.name
            ).casefold() != self.annotator.name.casefold()
            before = self.annotator.label(
                case.name, label, comment=comment, saw_guess=self.guess_is_revealed, saw_others=saw_others
            )
        self.reveal_guess()
        return before

    def take_back(self, name: str, done: bool) -> None:
        if done:
            self.annotator.label(name, DONE)
        else:
            self.annotator.skip(name)
        self.put_down()

    def reveal_guess(self) -> None:
        if (case := self._in_hand()).guess:
            self._revealed.add(case.name)

    def skip(self) -> None:
        self.annotator.skip(self._in_hand().name)

    def back(self) -> Case:
        name, earlier = self._visited.pop(), self._visited.copy()
        try:
            return self.show(name)
        finally:
            self._visited = earlier

    def undo(self) -> Case:
        """Withdraw this annotator's latest label, and return to its case."""
        case = self.annotator.undo()
        if case.kind.is_classified:
            # The label is undone, even if its case cannot be shown just now.
            with suppress(InputError):
                self.show(case.name)
        return case

    @property
    def batch_is_done(self) -> bool:
        """Whether a batch of labels has come in since the last round, or since the last try at one."""
        study = self.opened()
        since = max([self._label_at_last_try, *(done.last_label for done in study.rounds())])
        return study.labelled_since(since) >= study.settings.batch_size

    def retrain(
        self, on_done: Callable[[list[Round]], object] | None = None, *, quietly: bool = False
    ) -> None:
        """Start a round in the background. `quietly` leaves it to another annotator who is running one."""
        study = self.opened()
        self._label_at_last_try = study.last_label()
        self.start_file_job(
            "ActiveLabelingLib.tasks:retrain",
            on_done,
            folder=study.folder,
            unless_running=quietly,
            device=self.state["device"],
        )

    def teach(self, on_done: Callable[[list[Trial]], object] | None = None) -> None:
        """Start teaching the chest models from the reviewed chests."""
        self.start_file_job(
            "ActiveLabelingLib.tasks:teach", on_done, folder=self.opened().folder, device=self.state["device"]
        )

    def edit(self, name: str, new_name: str, patient: str) -> list[str]:
        """Rename a case or change its patient. Returns what to tell the user."""
        from lungseg.active.case_edits import edit_case

        notes: list[str] = []
        with progress.listening(lambda text, _: notes.append(text)):
            case = edit_case(self.opened(), name, new_name=new_name, patient=patient)
        self._visited = [case.name if visited == name else visited for visited in self._visited]
        if self._shown and self._shown.id == case.id:
            self._revealed |= {case.name} if self.guess_is_revealed else set()
            self._shown = case
        return [f"Saved {case.name}.", *notes]

    def remove(self, name: str) -> None:
        from lungseg.active.case_edits import remove_cases

        if self._shown and self._shown.name == name:
            self.put_down()
        remove_cases(self.opened(), [name])
        self._visited = [visited for visited in self._visited if visited != name]

    def _lend(self, case: Case, source: Source) -> None:
        """Open a case in the module where its work is done."""
        if case.kind == Kind.CHEST and not source.image.is_dir():
            self.opened().set_aside(case, problem := f"{source.image} is missing; put it back, or relink it.")
            self.put_down()
            raise UnreadableCaseError(f"{case.name} is set aside: {problem}")
        self._leave()
        self.viewer.clear()
        self._shown = case
        if case.kind == Kind.CHEST:
            self.chests.open(case.name, source.image, case.remark or "")
            return
        slicer.util.selectModule("HiPCTVessels")
        slicer.util.getModuleWidget("HiPCTVessels").open_region(
            source.image,
            source.mask,
            self.opened().vessel_model(),
            source.box,
            lambda: self.on_return(case.name, True),
        )

    def _in_hand(self) -> Case:
        if (case := self.case) is None:
            raise InputError("No case is shown; press Next case.")
        return case

    def _leave(self) -> None:
        if self._shown and self._visited[-1:] != [self._shown.name]:
            self._visited.append(self._shown.name)
        self._shown = None

    def _read_ahead(self, shown: Case) -> None:
        study = self.opened()
        for name in [name for name in self.annotator.upcoming(2) if name != shown.name][:1]:
            if (source := study.source(study.case(name))).kind.is_classified:
                self.images.read_ahead(source)
