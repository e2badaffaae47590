"""Writing files so that a failure never damages what was there, and reading our JSON back."""

import json
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from lungseg.errors import InputError

STAGING_PREFIX = ".lungseg-"
# A case takes under 1 MB, and the ledger of a batch 100 bytes a scan.
MAX_JSON_MB = 100
# Writing takes minutes at most, so a staging folder that has not changed for this long belongs to a killed run.
_ABANDONED_S = 3600
# On Windows a virus scanner, the search index or a sync client holds each new file for a moment.
_RETRY_WAITS_S = (0.02, 0.1, 0.3, 0.6) if os.name == "nt" else ()


@contextmanager
def staged_folder(folder: Path | str) -> Iterator[Path]:
    """Yield a folder whose files move into `folder` only once all of them are written."""
    folder = Path(folder)
    if folder.name.startswith(STAGING_PREFIX):
        # Already staged; going deeper would only use up the 260 characters of a Windows path.
        yield folder
        return
    # Not tempfile: on Windows its folders are private to their owner, and files keep that when they move out.
    staging = folder / f"{STAGING_PREFIX}{secrets.token_hex(4)}"
    staging.mkdir(parents=True)
    try:
        _remove_abandoned(folder, before=staging.stat().st_mtime - _ABANDONED_S)
        yield staging
        files = sorted(staging.iterdir())
        for file in files:
            _patiently(partial(_check_replaceable, folder / file.name))
        for file in files:
            _patiently(partial(file.replace, folder / file.name))
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _remove_abandoned(folder: Path, before: float) -> None:
    for staging in folder.glob(STAGING_PREFIX + "[0-9a-f]" * 8):
        with suppress(OSError):
            if all(path.stat().st_mtime < before for path in (staging, *staging.rglob("*"))):
                shutil.rmtree(staging)


def _check_replaceable(path: Path) -> None:
    """Windows will not replace a file that another program has open; find that out before any file moves."""
    if path.exists():
        path.open("ab").close()
        path.replace(path)


def _patiently(action: Callable[[], object]) -> None:
    for wait_s in _RETRY_WAITS_S:
        with suppress(PermissionError):
            action()
            return
        time.sleep(wait_s)
    action()


@contextmanager
def atomic_path(path: Path | str) -> Iterator[Path]:
    """Yield a path with the same name as `path`, which replaces `path` once it is written."""
    path = Path(path)
    with staged_folder(path.parent) as staging:
        yield staging / path.name


def check_writable(folder: Path) -> None:
    """Refuse a folder that results could not be written to, without creating it."""
    existing = next((path for path in (folder, *folder.resolve().parents) if path.exists()), folder)
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not a folder that can be written to; give another output path.")


def check_spares(output: Path, input: Path | None, what: str) -> None:
    """Refuse an `output` that is the file `input`, under any spelling."""
    if input is not None and output.exists() and input.exists() and output.samefile(input):
        raise InputError(f"Writing {output.name} would replace {what}; give another output path.")


def check_version(data: Mapping[str, Any], newest: int, name: str) -> None:
    """Refuse stored data of a later format than `newest`. What a person typed may have no version."""
    if data.get("format_version", 1) > newest:
        raise InputError(f"{name} was written by a newer lungseg; upgrade to read it.")


def read_json(path: Path, newest: int) -> dict[str, Any]:
    """The object in a file of format version `newest` or earlier. Raises `ValueError` if it holds none."""
    if path.stat().st_size > MAX_JSON_MB * 1e6:
        raise InputError(
            f"{path.name} is larger than {MAX_JSON_MB} MB; give the JSON file that lungseg wrote."
        )
    try:
        data = json.loads(path.read_bytes())
        check_version(data, newest, path.name)
    except (RecursionError, AttributeError, TypeError) as error:
        raise ValueError("it is no object with a whole number as its format_version") from error
    return data
