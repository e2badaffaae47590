"""batch.json: each scan's case name and whether it is done, so that a batch can resume."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from lungseg.bronchi.case_file import CASE_FILE
from lungseg.cohort.scans import UNREADABLE, Scan
from lungseg.errors import InputError
from lungseg.files import atomic_path, read_json

LEDGER_FILE, CASES_FOLDER = "batch.json", "cases"
FORMAT_VERSION = 1


@dataclass
class Entry:
    name: str
    done_with: str = ""  # the contents of the scan that the results were made from


@dataclass
class Ledger:
    """The cohort in `folder`. `entries` are keyed by each scan's identity."""

    folder: Path
    options: dict[str, Any]
    entries: dict[str, Entry] = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path, options: dict[str, Any]) -> "Ledger":
        """The folder's ledger or a new one. Its cases must all be made with the same `options`."""
        if not (folder / LEDGER_FILE).exists():
            return cls(folder, options)
        try:
            data = read_json(folder / LEDGER_FILE, FORMAT_VERSION)
            ledger = cls(folder, options, {key: Entry(**entry) for key, entry in data["cases"].items()})
            differences = [
                f"{key} {value}" for key, value in data["options"].items() if options.get(key) != value
            ]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{folder / LEDGER_FILE} is damaged; write the cohort to a new folder."
            ) from error
        if differences and any(map(ledger.has_results, ledger.entries.values())):
            raise InputError(
                f"This cohort was begun with {', '.join(differences)}; use the same, or a new folder."
            )
        return ledger

    def enter(self, scans: list[Scan]) -> None:
        """Give each new scan a name that no other has, even where file names ignore case."""
        taken = {entry.name.casefold() for entry in self.entries.values()}
        numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
        for scan in scans:
            if scan.identity not in self.entries:
                names = (scan.name if n == 1 else f"{scan.name}-{n}" for n in numbers[scan.name])
                name = next(name for name in names if name.casefold() not in taken)
                taken.add(name.casefold())
                self.entries[scan.identity] = Entry(name)

    def case_folder(self, entry: Entry) -> Path:
        return self.folder / CASES_FOLDER / entry.name

    def has_results(self, entry: Entry) -> bool:
        return bool(entry.done_with) and (self.case_folder(entry) / CASE_FILE).is_file()

    def is_done(self, scan: Scan) -> bool:
        entry = self.entries[scan.identity]
        return scan.contents in (entry.done_with, UNREADABLE) and self.has_results(entry)

    def save(self) -> None:
        cases = {key: vars(entry) for key, entry in self.entries.items()}
        data = {"format_version": FORMAT_VERSION, "options": self.options, "cases": cases}
        with atomic_path(self.folder / LEDGER_FILE) as staged:
            staged.write_text(json.dumps(data), encoding="utf-8")
