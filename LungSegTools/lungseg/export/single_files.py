"""Files that are written outside a results folder, such as one mask or an export."""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lungseg import progress
from lungseg.errors import InputError
from lungseg.export.format_table import DOCUMENTS, FORMATS, Format
from lungseg.export.keys import read_key, write_key
from lungseg.files import keep_copies, staged_folder
from lungseg.files.checksums import checksum
from lungseg.imaging.io import READ_ENDINGS

_FILE_ENDINGS = (*(ending for row in (FORMATS | DOCUMENTS).values() for ending in row.endings), *READ_ENDINGS)


def output_file(path: Path, row: Format) -> Path | None:
    """`path` if it names a file of this format, and None if it names a folder."""
    if path.is_dir():
        return None
    if path.name.lower().endswith(row.endings):
        return path
    if path.exists() or path.name.lower().endswith(_FILE_ENDINGS):
        raise InputError(
            f"{path.name} cannot hold {row.name}; name a file ending in {row.endings[0]}, or a folder."
        )
    return None


@contextmanager
def writing_into(folder: Path, *, removing: Collection[str] = ()) -> Iterator[Path]:
    """`staged_folder`, with a copy kept of each replaced file that is not as lungseg wrote it.

    The folder is the user's, so the checksums are kept among the keys.
    """
    key = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
    with staged_folder(folder, removing=removing) as staging:
        yield staging
        new = {file.name: checksum(file) for file in staging.iterdir()}
        known = read_key(key).get("files", {})
        foreign = [
            name
            for name in (*new, *removing)
            if (folder / name).is_file() and checksum(folder / name) not in (known.get(name), new.get(name))
        ]
        if aside := keep_copies(folder, foreign):
            progress.note(f"A copy of what was replaced is in {aside.relative_to(folder)}.")
    # Without the record, the next run only keeps a copy too many.
    with suppress(OSError):
        write_key(key, {"files": known | new})
