"""Two mask files brought to one numbering, so that like is compared with like."""

from pathlib import Path

import numpy as np

from lungseg.errors import InputError
from lungseg.imaging.masks import MaskFile, as_lobes, open_mask
from lungseg.imaging.volume import Volume


def read_pair(
    mask: Path | str, reference: Path | str, *, by_value: bool = False
) -> tuple[Volume, Volume, str | None]:
    """Both label maps, and their kind in `anatomy.TABLES` if either file names its segments.

    Named segments are matched by what they are. Lobes without names are matched to named ones by position,
    and a mask of one label is matched to the other as a whole. `by_value` takes the stored values instead.
    """
    files = open_mask(mask), open_mask(reference)
    if by_value:
        return files[0].values(), files[1].values(), None
    named = [file.kinds for file in files if file.segments and all(s.identity for s in file.segments)]
    kinds = set.intersection(*named) if named else set()
    kind = next(iter(kinds)) if len(kinds) == 1 else None
    first, second = (_numbered(file, kind, len(kinds) > 1) for file in files)
    if kind in (None, "airways") and any(map(_is_binary, (first, second))):
        if all(map(_is_binary, (first, second))) or "airways" in files[0].kinds | files[1].kinds:
            return first.like(first.array != 0), second.like(second.array != 0), kind
    elif len(named) == 2 and not kinds:
        raise InputError(
            f"{files[0].name} holds {' and '.join(sorted(named[0]))} but {files[1].name} holds "
            f"{' and '.join(sorted(named[1]))}; give two masks of one kind, or add --by-value."
        )
    return first, second, kind


def _numbered(file: MaskFile, kind: str | None, mixed: bool) -> Volume:
    if mixed:
        raise InputError(
            f"{file.name} mixes {' and '.join(sorted(file.kinds))}; save one kind, or add --by-value."
        )
    if kind and kind in file.kinds:
        return file.identified(kind)
    if kind == "lobes":
        try:
            return as_lobes(file.values(), name=file.name)
        except InputError as error:
            raise InputError(
                f"The lobes in {file.name} cannot be told by position; name its segments, or add --by-value "
                "if both masks are numbered alike."
            ) from error
    return file.values()


def _is_binary(labels: Volume) -> bool:
    return np.count_nonzero(labels.array) == np.count_nonzero(labels.array == (labels.array.max() or 1))
