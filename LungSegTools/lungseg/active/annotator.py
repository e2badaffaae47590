"""What one person does in a study: take a case, label it, skip it, change their mind, settle a dispute."""

import getpass
import time

from lungseg.active.database import now
from lungseg.active.readings import readings_of, settle
from lungseg.active.records import Case, Listing, Reading
from lungseg.active.schema import IMPORTED, IS_QUEUED, NEEDS_READING, QUEUE_ORDER
from lungseg.active.settings import CANNOT_TELL, DONE, Kind, class_name
from lungseg.active.study import Study
from lungseg.errors import InputError

# A claim that nobody renews expires. Painting a region is a day's work, and judging a nodule a minute's.
CLAIM_MINUTES = {Kind.NODULE: 30, Kind.SCAN: 30, Kind.REGION: 8 * 60, Kind.CHEST: 4 * 60}
MAX_COMMENT = 2000
_SPELLINGS = dict.fromkeys(("cannot-tell", "cannot_tell", "can't tell", "cannottell"), CANNOT_TELL)
_NOT_READ = "cases.id NOT IN (SELECT case_id FROM labels WHERE annotator = :me AND undone_at IS NULL)"
# Which cases of each list a person can be given, and in what order. Disputes of their own come last.
_OFFERS = {
    Listing.QUEUE: (f"{IS_QUEUED} AND {_NOT_READ}", QUEUE_ORDER),
    Listing.TEST: (f"{NEEDS_READING} AND is_test = 1 AND {_NOT_READ}", "readings = 0, id"),
    Listing.DISPUTED: ("disputed AND problem IS NULL AND removed IS NULL", f"{_NOT_READ} DESC, id"),
}


class Annotator:
    """A person at work in a study, known by `name` (the login by default). They hold one case at a time."""

    def __init__(self, study: Study, name: str | None = None) -> None:
        self.study = study
        self.name = " ".join((getpass.getuser() if name is None else name).split())
        self._database = study.database
        if not self.name:
            raise InputError("Every label records who gave it; enter the annotator's name.")

    def next_case(self, listing: Listing = Listing.QUEUE) -> Case | None:
        """Claim the case that they hold, else the best free one that they have neither read nor skipped.

        `listing` can also be the test cases or the disputed ones, which the queue never gives.
        """
        if listing not in _OFFERS:
            raise InputError(f"No {listing} case needs a reader; take from {' or '.join(_OFFERS)}.")
        with self._database.transaction():
            held = self._database.run(
                f"""SELECT name FROM claims CROSS JOIN cases ON id = case_id
                WHERE annotator = :me AND {_OFFERS[listing][0]}""",
                me=self.name,
            )
            names = [row[0] for row in held] or self.upcoming(1, listing)
            return self.claim(names[0]) if names else None

    def upcoming(self, count: int, listing: Listing = Listing.QUEUE) -> list[str]:
        """The names of the cases that `next_case` would give as things stand, without claiming them."""
        condition, order = _OFFERS[listing]
        rows = self._database.run(
            f"""SELECT name FROM cases WHERE {condition}
            AND id NOT IN (SELECT case_id FROM claims WHERE expires > :now AND annotator != :me)
            AND id NOT IN (SELECT case_id FROM skips WHERE annotator = :me) ORDER BY {order} LIMIT :count""",
            me=self.name,
            now=time.time(),
            count=count,
        )
        return [row[0] for row in rows]

    def claim(self, name: str) -> Case:
        """Hold a case, finished or not, in place of any other; doing it again renews the claim."""
        with self._database.transaction():
            case, start = self.study.case(name), time.time()
            taken = self._taken(case) or start
            self.release()
            if holder := self.study.case(name).claimed_by:
                raise InputError(f"{holder} is working on {case.name}; take another case.")
            self._database.run(
                "INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?)",
                *(case.id, self.name, start + 60 * CLAIM_MINUTES[case.kind], taken),
            )
            return self.study.case(name)

    def release(self) -> None:
        self._database.run("DELETE FROM claims WHERE annotator = ?", self.name)

    def label(
        self, name: str, label: str, *, comment: str = "", saw_guess: bool = False, saw_others: bool = False
    ) -> Case:
        """Give or revise their reading, which is on disk when this returns. Returns the case as it was before.

        A label is taken even if the claim has lapsed, so that no work is lost. Nobody else's is replaced.
        """
        return self._record(name, label, comment, saw_guess, saw_others, adjudication=False)

    def adjudicate(self, name: str, label: str, *, comment: str = "", saw_guess: bool = False) -> Case:
        """Give a case its final label, whatever its readers said. Returns the case as it was before."""
        return self._record(name, label, comment, saw_guess, True, adjudication=True)

    def own_reading(self, case: Case) -> Reading | None:
        rows = self._database.run(
            """SELECT annotator, label, comment, adjudication FROM labels
            WHERE case_id = ? AND annotator = ? AND undone_at IS NULL ORDER BY id DESC LIMIT 1""",
            *(case.id, self.name),
        )
        return Reading(*rows[0]) if rows else None

    def is_contradicted(self, case: Case) -> bool:
        """Whether they have read a case, and someone else has given it another label."""
        own = self.own_reading(case)
        return own is not None and any(r.label != own.label for r in readings_of(self._database, case.id))

    def undo(self, name: str | None = None) -> Case:
        """Withdraw their latest label, or their latest of one case. Returns the case as it now is."""
        with self._database.transaction():
            latest = self._database.run(
                """SELECT labels.id, name FROM labels JOIN cases ON cases.id = case_id
                WHERE annotator = ? AND undone_at IS NULL AND removed IS NULL AND case_id = coalesce(?, case_id)
                ORDER BY labels.id DESC LIMIT 1""",
                self.name,
                None if name is None else self.study.case(name).id,
            )
            if not latest:
                where = f" on {name}" if name else ""
                raise InputError(f"{self.name} has no label{where} to undo; check the annotator's name.")
            self._database.run("UPDATE labels SET undone_at = ? WHERE id = ?", now(), latest[0]["id"])
            self._settle(self.study.case(latest[0]["name"]))
            return self.study.case(latest[0]["name"])

    def skip(self, name: str) -> None:
        """Leave a case to the others. They can still open it by name."""
        with self._database.transaction():
            case = self.study.case(name)
            self._database.run("INSERT OR IGNORE INTO skips VALUES (?, ?)", case.id, self.name)
            self._database.run("DELETE FROM claims WHERE case_id = ? AND annotator = ?", case.id, self.name)

    def why_no_case(self) -> str:
        """What to tell them when `next_case` gives nothing."""
        counts = self.study.counts()
        if self.study.cases(limit=1, annotator=self.name):
            return "The queue holds only cases that you skipped or that others hold; open one from the list."
        left = [f"{counts.queued} wait for another reader"] * bool(counts.queued)
        left += [f"{counts.disputed} wait for adjudication"] * bool(counts.disputed)
        left += [f"{counts.set_aside} are set aside"] * bool(counts.set_aside)
        state = ", ".join([f"{counts.labelled} cases are labelled", *left])
        if self.upcoming(1, Listing.TEST):
            return f"The queue is empty: {state}. Test cases still need your reading."
        return f"The queue is empty: {state}. Add cases to go on."

    def _record(
        self, name: str, label: str, comment: str, saw_guess: bool, saw_others: bool, *, adjudication: bool
    ) -> Case:
        if self.name.casefold() == IMPORTED:
            raise InputError(f"'{IMPORTED}' stands for the labels that came with a table; use another name.")
        if len(comment) > MAX_COMMENT:
            raise InputError(f"A comment can have {MAX_COMMENT:,} characters; shorten it.")
        with self._database.transaction():
            case = self.study.case(name)
            classes = self.study.settings.classes if case.kind.is_classified else (DONE,)
            if (given := class_name(label)) not in classes:
                given = _SPELLINGS.get(given, given)
            if given not in classes and not (given == CANNOT_TELL and case.kind.is_classified):
                unsure = f", or '{CANNOT_TELL}'" * case.kind.is_classified
                raise InputError(
                    f"'{label}' is not a label for {case.name}; use {' or '.join(classes)}{unsure}."
                )
            # Whoever has answered beside someone else has been told whether they agreed.
            own, others = self._database.run(
                "SELECT total(annotator = :me), total(annotator != :me) FROM labels WHERE case_id = :case",
                me=self.name,
                case=case.id,
            )[0]
            blind = not (saw_others or case.dispute or (own and others))
            seconds = (taken := self._taken(case)) and round(time.time() - taken, 1)
            self._database.run(
                "INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, NULL, ?, ?, ?, ?)",
                *(case.id, given, self.name, now(), saw_guess),
                *(" ".join(comment.split()), seconds, blind, adjudication),
            )
            self._settle(case)
            return case

    def _taken(self, case: Case) -> float | None:
        """When they took a case that they still hold."""
        rows = self._database.run(
            "SELECT taken FROM claims WHERE case_id = ? AND annotator = ? AND expires > ?",
            *(case.id, self.name, time.time()),
        )
        return rows[0][0] if rows else None

    def _settle(self, case: Case) -> None:
        settle(self._database, self.study.settings, case.id)
        for table in ("claims", "skips"):
            self._database.run(f"DELETE FROM {table} WHERE case_id = ? AND annotator = ?", case.id, self.name)
