"""The finished runs of a simulation, kept on disk until it ends so that a stopped one can go on."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungseg.files import atomic_path

FOLDER = "unfinished"

# A seed and a fold.
Run = tuple[int, int]
# An arm, its share of labels at the start, and a round.
Point = tuple[str, float, int]
# The tested cases, and at each point the labels used and those cases' probabilities.
Outcome = tuple[np.ndarray, dict[Point, tuple[int, np.ndarray]]]


@dataclass(frozen=True)
class SavedRuns:
    """`key` stands for the release, the cases and the options; runs with another are never used."""

    folder: Path
    key: str

    def _file(self, run: Run) -> Path:
        return self.folder / f"{self.key}-{run[0]}-{run[1]}.npz"

    def save(self, run: Run, outcome: Outcome) -> None:
        tested, results = outcome
        used, shares = zip(*results.values(), strict=True)
        with atomic_path(self._file(run)) as staged:
            np.savez(staged, tested=tested, points=json.dumps(list(results)), used=used, shares=shares)

    def load(self, run: Run) -> Outcome | None:
        try:
            with np.load(self._file(run), allow_pickle=False) as saved:
                points = map(tuple, json.loads(str(saved["points"])))
                values = zip(saved["used"].tolist(), saved["shares"], strict=True)
                return saved["tested"], dict(zip(points, values, strict=True))
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            return None


def remove_saved_runs(folder: Path) -> None:
    for file in folder.glob("*-*-*.npz"):
        file.unlink()
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()
