"""The models that reviewed cases have taught: which are in use on this computer, and the way back."""

import shutil
from pathlib import Path

from lungseg.errors import InputError
from lungseg.files import atomic_path, read_json, write_json
from lungseg.files.locking import opened_folder
from lungseg.networks.registry import models_folder

FORMAT_VERSION = 1
# What can be taught, and the ending of its file.
PARTS = {"lobes": ".safetensors", "names": ".json"}
_RECORD = "in-use.json"


def in_use(part: str) -> Path | None:
    """The model that was adopted last; None if there is none."""
    if not (adopted := _adopted().get(part)):
        return None
    if not (file := _folder() / adopted[-1]).is_file():
        raise InputError(
            f"The taught model {file} is missing; put it back, or run: lungseg active go-back {part}"
        )
    return file


def adopt(part: str, model: Path) -> Path:
    """Use a copy of `model` from now on. Its name, which results record, stands for its contents."""
    from lungseg.files.checksums import checksum

    name = f"taught-{part}-{checksum(model)[:8]}{PARTS[part]}"
    with opened_folder(_folder(), create=True) as folder:
        with atomic_path(folder / name) as staged:
            shutil.copyfile(model, staged)
        adopted = _adopted()
        earlier = [other for other in adopted.get(part, []) if other != name]
        write_json(folder / _RECORD, FORMAT_VERSION, {"adopted": adopted | {part: [*earlier, name]}})
    return folder / name


def go_back(part: str) -> str | None:
    """Stop using the model that was adopted last. Returns the name of the one before it, if that is taught too."""
    with opened_folder(_folder()) as folder:
        if not (adopted := _adopted()).get(part):
            raise InputError(f"No taught model of the {part} is in use, so there is nothing to go back from.")
        adopted[part].pop()
        write_json(folder / _RECORD, FORMAT_VERSION, {"adopted": adopted})
    return adopted[part][-1] if adopted[part] else None


def parts_in_use() -> dict[str, str]:
    """The name of each taught model that is in use."""
    return {part: names[-1] for part, names in _adopted().items() if names}


def _folder() -> Path:
    return models_folder() / "taught"


def _adopted() -> dict[str, list[str]]:
    if not (file := _folder() / _RECORD).is_file():
        return {}
    try:
        adopted = read_json(file, FORMAT_VERSION)["adopted"]
        return {part: [Path(name).name for name in names] for part, names in adopted.items()}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is damaged; delete it to go back to the untaught models.") from error
