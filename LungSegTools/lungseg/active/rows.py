"""The network rows of many cases: each image is read once, and a study remembers the result."""

import hashlib
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lungseg import progress
from lungseg.active.inputs import INPUT_VERSION, locate, network_row, read_image, row_width
from lungseg.active.intake import characteristics_of
from lungseg.active.records import NewCase, Source
from lungseg.active.settings import Kind, Network, Settings
from lungseg.active.study import Member
from lungseg.cluster import map_items
from lungseg.errors import InputError

CACHE_NAME = "cache.sqlite"
# How many images' work a killed round loses at most.
_SAVE_EVERY = 50
_NAMED_PROBLEMS = 20


class RoundRunningError(InputError):
    """Someone else is running a round."""


@dataclass(frozen=True)
class Rows:
    """The rows of the cases whose indices are `kept`, and why each of the others could not be read.

    `refusals` says of some that were kept why they are no nodule.
    """

    values: np.ndarray
    kept: list[int]
    problems: dict[int, str]
    refusals: dict[int, str]


@contextmanager
def locked_cache(folder: Path) -> Iterator[sqlite3.Connection]:
    """The study's cache. Holding it keeps two rounds apart; the system frees it if a round is killed."""
    with closing(sqlite3.connect(folder / CACHE_NAME, timeout=0)) as cache:
        try:
            cache.executescript(
                """PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;
                DROP TABLE IF EXISTS rows;
                CREATE TABLE IF NOT EXISTS measured (key BLOB PRIMARY KEY, row BLOB NOT NULL, refusal TEXT NOT NULL);
                COMMIT;"""
            )
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise RoundRunningError(
                    "A round is already running in this study; wait for it to finish."
                ) from error
            raise InputError(
                f"{CACHE_NAME} could not be used ({error}); delete it, and it is rebuilt."
            ) from error
        yield cache


def build_rows(
    cases: Sequence[NewCase | Member],
    kind: Kind,
    settings: Settings,
    *,
    cache: sqlite3.Connection | None = None,
    scheduler: str | None = None,
) -> Rows:
    """Rows in the order of `cases`. They lie in a temporary file, so memory does not limit them."""
    network = settings.network_for(kind)
    width = row_width(kind, network)
    with tempfile.TemporaryFile() as file:
        shape = len(cases), width + len(settings.characteristics)
        values = np.asarray(np.memmap(file, np.float32, "w+", shape=shape))
    keys = [_key(case.source, network) for case in cases]
    refusals = {}
    by_image: dict[Path, dict[int, Source]] = defaultdict(dict)
    for index, (case, key) in enumerate(zip(cases, keys, strict=True)):
        values[index, width:] = characteristics_of(case.name, case.columns, settings)
        if cache and (
            stored := cache.execute("SELECT row, refusal FROM measured WHERE key = ?", [key]).fetchone()
        ):
            values[index, :width], refusals[index] = np.frombuffer(stored[0], "<f4"), stored[1]
        else:
            by_image[case.source.image][index] = case.source
    problems = {}
    work, groups = partial(_rows_of_image, network=network), list(by_image.values())
    finished = map_items(work, groups, scheduler=scheduler, stage="Reading the cases") if groups else ()
    for count, (_, results) in enumerate(finished, 1):
        for index, result in results.items():
            if isinstance(result, str):
                problems[index] = result
                continue
            values[index, :width], refusals[index] = result
            if cache:
                cache.execute(
                    "REPLACE INTO measured VALUES (?, ?, ?)",
                    [keys[index], result[0].astype("<f4").tobytes(), result[1]],
                )
        if cache and (count % _SAVE_EVERY == 0 or count == len(groups)):
            cache.commit()
    for index in sorted(problems)[:_NAMED_PROBLEMS]:
        progress.note(f"{cases[index].name} is set aside: {problems[index]}")
    if len(problems) > _NAMED_PROBLEMS:
        progress.note(f"{len(problems) - _NAMED_PROBLEMS} more cases are set aside.")
    if len(problems) == len(cases):
        raise InputError(f"None of the {len(cases)} {kind} cases could be read. {problems[0]}")
    kept = [index for index in range(len(cases)) if index not in problems]
    for place, index in enumerate(kept):
        values[place] = values[index]
    return Rows(values[: len(kept)], kept, problems, {index: why for index, why in refusals.items() if why})


def _key(source: Source, network: Network) -> bytes:
    """Changes when the files, the point or the meaning of a row do."""
    facts: list[object] = [INPUT_VERSION, str(source.kind), str(network), source.point_ras]
    for path in filter(None, (source.image, source.mask)):
        facts.append(str(path))
        with suppress(OSError):
            status = path.stat()
            facts += [status.st_size, status.st_mtime_ns]
    return hashlib.sha256(repr(facts).encode()).digest()[:16]


def _rows_of_image(sources: dict[int, Source], network: Network) -> dict[int, tuple[np.ndarray, str] | str]:
    """For each case of one image, its row and refusal, or what is wrong with it."""
    try:
        ct = read_image(next(iter(sources.values())).image)
    except (InputError, OSError) as error:
        return dict.fromkeys(sources, str(error))
    results: dict[int, tuple[np.ndarray, str] | str] = {}
    for index, source in sources.items():
        try:
            found = locate(source, ct)
            results[index] = network_row(ct, found.centre_ras, source.kind, network), found.refusal
        except (InputError, OSError) as error:
            results[index] = str(error)
    return results
