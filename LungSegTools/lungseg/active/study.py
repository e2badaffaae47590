"""A study: a folder with the cases, labels, rounds and models of one labelling project."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from sqlite3 import Row
from typing import Any, Self

from lungseg.active.database import FILE_NAME, Database, now
from lungseg.active.locations import PATHS, source_from_json, source_to_json
from lungseg.active.readings import readings_of, settle
from lungseg.active.records import Case, Counts, Gain, Listing, Performance, Round, Source, Status
from lungseg.active.schema import IS_QUEUED, NEEDS_READING, QUEUE_ORDER
from lungseg.active.settings import CANNOT_TELL, Kind, Settings
from lungseg.active.trials import Trial
from lungseg.errors import InputError

_LISTINGS = {
    Listing.QUEUE: f"{IS_QUEUED} AND NOT is_read ORDER BY {QUEUE_ORDER}",
    Listing.FINISHED: "label IS NOT NULL AND is_test = 0 AND removed IS NULL "
    "ORDER BY (SELECT max(labels.id) FROM labels WHERE labels.case_id = cases.id) DESC",
    Listing.TEST: "is_test = 1 AND problem IS NULL AND removed IS NULL "
    "ORDER BY label IS NOT NULL, disputed, is_read, id",
    Listing.DISPUTED: "disputed AND removed IS NULL ORDER BY id",
    Listing.SET_ASIDE: "problem IS NOT NULL AND removed IS NULL ORDER BY id",
    Listing.REMOVED: "removed IS NOT NULL ORDER BY id",
}
# The rest define the models that a study has trained, and its split.
_CHANGEABLE = frozenset({"policy", "batch_size", "positive", "readers", "double_share", "double_tests"})


@dataclass(frozen=True)
class Member:
    """What a round needs to know of a case. One that `is_unsettled` has no label, and must not be given one."""

    id: int
    name: str
    patient_key: str
    is_test: bool
    label: str | None
    source: Source
    columns: Mapping[str, str]
    is_unsettled: bool = False


@dataclass(frozen=True)
class Ranking:
    """What a round found, by case id. `order` has the unlabelled cases, best first."""

    round: Round
    order: Sequence[int]
    readable: Sequence[int]
    entropy: Mapping[int, float] = field(default_factory=dict)
    probabilities: Mapping[int, Sequence[float]] = field(default_factory=dict)
    problems: Mapping[int, str] = field(default_factory=dict)
    remarks: Mapping[int, str] = field(default_factory=dict)
    # The labels that a new model was trained on.
    learnt: Mapping[int, str] | None = None


class Study:
    """An open study. Any number of processes can have the same one open."""

    def __init__(self, folder: Path | str, database: Database | None = None) -> None:
        self.folder = Path(os.path.abspath(folder))  # noqa: PTH100 (a mapped drive keeps its letter)
        if self.folder.name == FILE_NAME:
            self.folder = self.folder.parent
        if database is None and not (self.folder / FILE_NAME).is_file():
            raise InputError(f"{folder} holds no study; give a study's folder, or create one first.")
        self.database = database or Database(self.folder / FILE_NAME)
        self._settings = "", Settings()

    @property
    def settings(self) -> Settings:
        """As they are now: the lead may change them while others have the study open."""
        if (text := self.database.run("SELECT json FROM settings")[0][0]) != self._settings[0]:
            self._settings = text, Settings.from_json(json.loads(text))
        return self._settings[1]

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def change(self, **choices: Any) -> None:
        """Change some settings. Cases that now need more readings, or fewer, are opened or settled."""
        if fixed := sorted(choices.keys() - _CHANGEABLE):
            raise InputError(f"A study's {fixed[0]} cannot be changed; create another study.")
        with self.database.transaction():
            before, settings = self.settings, replace(self.settings, **choices)
            self.database.run("UPDATE settings SET json = ?", json.dumps(asdict(settings)))
            for case_id, is_test in self.database.run("SELECT id, is_test FROM cases WHERE readings"):
                if before.readers_of(case_id, is_test) != settings.readers_of(case_id, is_test):
                    settle(self.database, settings, case_id)

    def counts(self) -> Counts:
        conditions = {
            "cases": "1",
            "labelled": "label IS NOT NULL AND is_test = 0",
            "queued": IS_QUEUED,
            "test": "is_test",
            "test_labelled": "is_test AND label IS NOT NULL",
            "set_aside": "problem IS NOT NULL",
            "disputed": "disputed",
            "partly_read": f"readings AND {NEEDS_READING}",
        }
        sums = ", ".join(f"total({test} AND removed IS NULL) AS {name}" for name, test in conditions.items())
        row = self.database.run(f"SELECT {sums}, count(removed) AS removed FROM cases")[0]
        return Counts(**{name: int(count) for name, count in dict(row).items()})

    def last_label(self) -> int:
        """The id of the latest label; later ones have higher ids."""
        return self.database.run("SELECT coalesce(max(id), 0) FROM labels")[0][0]

    def labelled_since(self, label_id: int, kind: Kind | None = None) -> int:
        """How many cases, test cases aside, have been settled after that label."""
        return self.database.run(
            """SELECT count(DISTINCT case_id) FROM labels CROSS JOIN cases ON cases.id = case_id
            WHERE labels.id > ? AND undone_at IS NULL AND NOT is_test AND kind = coalesce(?, kind)
            AND cases.label IS NOT NULL AND removed IS NULL""",
            label_id,
            kind,
        )[0][0]

    def kinds(self) -> list[Kind]:
        present = {
            row[0] for row in self.database.run("SELECT DISTINCT kind FROM cases WHERE removed IS NULL")
        }
        return [kind for kind in Kind if kind in present]

    def cases(self, listing: Listing = Listing.QUEUE, *, limit: int = -1, annotator: str = "") -> list[Case]:
        """The first `limit` cases of a list; `annotator` is whose queue it is, and whose skips show."""
        return self._select(f"{_LISTINGS[listing]} LIMIT ?", limit, annotator=annotator)

    def all_cases(self) -> list[Case]:
        return self._select("removed IS NULL ORDER BY id")

    def case(self, name: str) -> Case:
        found = self._select("key = ?", name.strip().casefold())
        if not found:
            raise InputError(f"The study has no case '{name}'; see `lungseg active queue` for the names.")
        return found[0]

    def case_by_id(self, case_id: int) -> Case | None:
        """Whatever it has been renamed to; None once it is removed."""
        return next(iter(self._select("id = ? AND removed IS NULL", case_id)), None)

    def source(self, case: Case) -> Source:
        text = self.database.run("SELECT json FROM sources WHERE case_id = ?", case.id)[0][0]
        return source_from_json(text, self.folder)

    def sources(self, kind: Kind) -> list[Source]:
        """Those of removed cases too."""
        rows = self.database.run("SELECT json FROM sources JOIN cases ON id = case_id WHERE kind = ?", kind)
        return [source_from_json(row[0], self.folder) for row in rows]

    def members(self, kind: Kind) -> list[Member]:
        """Every case of a kind, with the test cases last."""
        rows = self.database.run(
            """SELECT id, name, patient_key, is_test, label, json, columns, disputed
            FROM cases JOIN sources ON case_id = id WHERE kind = ? AND removed IS NULL ORDER BY is_test, id""",
            kind,
        )
        members, classes = [], self.settings.classes
        for id_, name, patient, test, label, text, more, disputed in rows:
            is_unsettled = bool(disputed) or (label == CANNOT_TELL and label not in classes)
            source, label = source_from_json(text, self.folder), None if is_unsettled else label
            members.append(
                Member(id_, name, patient, bool(test), label, source, json.loads(more), is_unsettled)
            )
        return members

    def has_unlearnt(self, kind: Kind) -> bool:
        """Whether the model learnt a label that has since been changed, disputed, removed or kept for testing."""
        return bool(
            self.database.run(
                """SELECT 1 FROM cases WHERE kind = ? AND learnt IS NOT NULL
                AND (label IS NOT learnt OR disputed OR is_test OR removed IS NOT NULL) LIMIT 1""",
                kind,
            )
        )

    def probabilities(self, case_ids: Sequence[int]) -> list[list[float]] | None:
        """The latest round's, or None if it did not score all of these cases."""
        stored = {row[0]: row[1] for row in self.database.run("SELECT case_id, probabilities FROM scores")}
        texts = [stored.get(case_id) for case_id in case_ids]
        return json.loads(f"[{','.join(map(str, texts))}]") if all(texts) else None

    def set_aside(self, case: Case, problem: str) -> None:
        """Take a case out of the queue, until a round finds that it can be read."""
        self.database.run("UPDATE cases SET problem = ? WHERE id = ?", problem, case.id)

    def relink(self, old: Path | str, new: Path | str) -> int:
        """Point the cases whose files were under `old` to the same files under `new`; returns how many."""
        old, new = Path(old).absolute(), Path(new).absolute()
        changes = []
        for case_id, text in self.database.run("SELECT case_id, json FROM sources"):
            source = source_from_json(text, self.folder)
            paths = {name: getattr(source, name) for name in PATHS}
            moved = {n: new / p.relative_to(old) for n, p in paths.items() if p and p.is_relative_to(old)}
            if moved and all(path.exists() for path in moved.values()):
                changes.append((source_to_json(replace(source, **moved), self.folder), case_id))
        if not changes:
            raise InputError(f"No case's files were under {old} and are now under {new}; check both folders.")
        with self.database.transaction():
            self.database.run_many("UPDATE sources SET json = ? WHERE case_id = ?", changes)
            self.database.run_many("UPDATE cases SET problem = NULL WHERE id = ?", [c[1:] for c in changes])
            self.database.run_many("REPLACE INTO unlinked VALUES (?)", [c[1:] for c in changes])
        return len(changes)

    def rounds(self, kind: Kind | None = None) -> list[Round]:
        rounds = []
        for row in self.database.run(
            "SELECT json FROM rounds WHERE kind = coalesce(?, kind) ORDER BY number", kind
        ):
            data = json.loads(row[0])
            data["performance"] = data["performance"] and Performance(**data["performance"])
            data["gain"] = data.get("gain") and Gain(**data["gain"])
            rounds.append(Round(**data | {"kind": Kind(data["kind"])}))
        return rounds

    def next_round(self) -> int:
        return self.database.run("SELECT coalesce(max(number), 0) + 1 FROM rounds")[0][0]

    def trials(self) -> list[Trial]:
        """Of every teaching of the chest models, in order."""
        rows = self.database.run("SELECT json FROM teachings ORDER BY rowid")
        return [Trial(**json.loads(row[0])) for row in rows]

    def latest_training(self, kind: Kind) -> Round | None:
        return next((done for done in reversed(self.rounds(kind)) if done.model), None)

    def vessel_model(self) -> Path:
        """What ranks the regions: the model that they were last added with, or one trained from it since."""
        text = self.database.run(
            "SELECT json FROM sources JOIN cases ON id = case_id WHERE kind = ? ORDER BY id DESC LIMIT 1",
            Kind.REGION,
        )[0][0]
        given, last = source_from_json(text, self.folder).model, self.latest_training(Kind.REGION)
        models = [path for path in (given, last and last.model and self.folder / last.model) if path]
        return max(models, key=lambda path: path.stat().st_mtime_ns if path.exists() else 0)

    def record(self, ranking: Ranking) -> None:
        """Replace the scores and the order of one kind of case, all at once. Labels and claims stay."""
        done, run, run_many = ranking.round, self.database.run, self.database.run_many
        shares = {i: json.dumps(list(values)) for i, values in ranking.probabilities.items()}
        scores = [(i, done.number, entropy, shares.get(i)) for i, entropy in ranking.entropy.items()]
        read = [(i,) for i in ranking.readable]
        with self.database.transaction():
            run(
                "INSERT INTO rounds VALUES (?, ?, ?, ?)",
                done.number,
                done.kind,
                now(),
                json.dumps(asdict(done)),
            )
            run("DELETE FROM scores WHERE case_id IN (SELECT id FROM cases WHERE kind = ?)", done.kind)
            run_many("INSERT INTO scores VALUES (?, ?, ?, ?)", scores)
            run_many("UPDATE cases SET problem = NULL WHERE id = ? AND problem IS NOT NULL", read)
            run_many(
                "UPDATE cases SET problem = ? WHERE id = ?",
                [(text, i) for i, text in ranking.problems.items()],
            )
            run("UPDATE cases SET remark = NULL WHERE kind = ? AND remark IS NOT NULL", done.kind)
            run_many("UPDATE cases SET remark = ? WHERE id = ?", [(t, i) for i, t in ranking.remarks.items()])
            if ranking.learnt is not None:
                run("UPDATE cases SET learnt = NULL WHERE kind = ? AND learnt IS NOT NULL", done.kind)
                run_many(
                    "UPDATE cases SET learnt = ? WHERE id = ?", [(t, i) for i, t in ranking.learnt.items()]
                )
            run_many("UPDATE cases SET rank = ? WHERE id = ?", list(enumerate(ranking.order)))

    def _select(self, condition: str, *values: object, annotator: str = "") -> list[Case]:
        rows = self.database.run(
            f"""SELECT cases.*, entropy, probabilities,
                (SELECT annotator FROM claims WHERE claims.case_id = id AND expires > ?) AS claimed_by,
                EXISTS (SELECT 1 FROM skips WHERE skips.case_id = id AND annotator = ?) AS skipped,
                readings AND EXISTS (SELECT 1 FROM labels WHERE labels.case_id = cases.id AND annotator = ?
                    AND undone_at IS NULL) AS is_read
            FROM cases LEFT JOIN scores ON scores.case_id = id WHERE {condition}""",
            time.time(),
            annotator,
            annotator,
            *values,
        )
        settings = self.settings
        return [self._case(row, settings) for row in rows]

    def _case(self, row: Row, settings: Settings) -> Case:
        shares = row["probabilities"] and json.loads(row["probabilities"])
        return Case(
            id=row["id"],
            name=row["name"],
            kind=Kind(row["kind"]),
            patient=row["patient"],
            status=_status(row, settings),
            is_test=bool(row["is_test"]),
            label=row["label"],
            labelled_by=row["labelled_by"],
            claimed_by=row["claimed_by"],
            problem=row["problem"],
            entropy=row["entropy"],
            probabilities=shares and dict(zip(settings.classes, shares, strict=True)),
            dispute=tuple(readings_of(self.database, row["id"])) if row["disputed"] else (),
            remark=row["remark"],
            removed=row["removed"],
        )


def _status(row: Row, settings: Settings) -> Status:
    reasons = (
        (row["removed"] is not None, Status.REMOVED),
        (row["problem"], Status.SET_ASIDE),
        (row["disputed"], Status.DISPUTED),
        (row["label"], Status.LABELLED),
        (row["claimed_by"], Status.CLAIMED),
        (row["skipped"], Status.SKIPPED),
        (row["readings"], Status.PARTLY_READ),
        (row["is_test"], Status.TEST),
        (row["rank"] < settings.batch_size, Status.BATCH),
    )
    return next((status for applies, status in reasons if applies), Status.WAITING)
