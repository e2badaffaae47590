"""Opening a volume in whichever format it is."""

import hashlib
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import platformdirs
from numpy.typing import ArrayLike

from lungseg.download import download
from lungseg.errors import InputError
from lungseg.files import atomic_path
from lungseg.vessels.stores import chunked, stacks
from lungseg.vessels.stores.addresses import is_url, plain_address
from lungseg.vessels.stores.source import Source
from lungseg.vessels.stores.streams import open_medical

Location = str | Path | Source
MEDICAL_ENDINGS = (".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd")
# Larger volumes are published as Zarr or N5.
_MAX_DOWNLOAD_BYTES = 200 * 10**9


def open_source(location: Location, *, voxel_um: ArrayLike | None = None, in_pyramid: bool = True) -> Source:
    """Open a file, a folder or a URL. `voxel_um` (one number, or z, y, x) replaces what the file says.

    Without `in_pyramid`, one level of a pyramid is read as a bare array, whatever its group says.
    """
    if isinstance(location, Source):
        return location.with_voxel(voxel_um)
    if is_url(location):
        return _open_url(plain_address(str(location)), in_pyramid).with_voxel(voxel_um)
    return _open_path(Path(location), in_pyramid).with_voxel(voxel_um)


def _open_path(path: Path, in_pyramid: bool = True) -> Source:
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path.")
    if path.name in chunked.METADATA_FILES:
        path = path.parent
    name = path.resolve().name
    if path.is_dir():
        if any((path / file).exists() for file in (*chunked.METADATA_FILES, ".zgroup", "s0")):
            return chunked.open_chunked(path, in_pyramid=in_pyramid)
        files = stacks.slice_files(path)
        return stacks.open_stack(files, name) if len(files) > 1 else _open_path(files[0])
    if name.lower().endswith(stacks.TIFF_ENDINGS):
        return stacks.open_tiff(path)
    if name.lower().endswith(stacks.PICTURE_ENDINGS):
        return stacks.open_stack([path], name)
    if name.lower().endswith(MEDICAL_ENDINGS):
        return open_medical(path)
    raise InputError(f"{name} is not a known format; give a folder of slices, TIFF, NIfTI, NRRD, Zarr or N5.")


def _open_url(url: str, in_pyramid: bool) -> Source:
    """Stores are read in place. A single file is downloaded once, to the user's cache."""
    name = re.sub(r"[^\w.-]", "_", unquote(urlsplit(url).path.rsplit("/", 1)[-1]))
    if not name.lower().endswith(stacks.PICTURE_ENDINGS + MEDICAL_ENDINGS):
        return chunked.open_chunked(url, in_pyramid=in_pyramid)
    cache = platformdirs.user_cache_path("lungseg", appauthor=False)
    folder = cache / "volumes" / hashlib.sha256(url.encode()).hexdigest()[:16]
    if not (folder / name).exists():
        with atomic_path(folder / name) as staged:
            remedy = "check the address, or save the file by other means and give its path"
            download(url, staged, name=name, remedy=remedy, max_bytes=_MAX_DOWNLOAD_BYTES)
    return _open_path(folder / name)
