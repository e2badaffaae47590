"""source.json: which CT a results folder came from. It recognises the CT; a key outside the folder says where it is."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lungseg import progress
from lungseg.errors import InputError
from lungseg.export.keys import new_key, offer_key, read_key, write_key
from lungseg.files import read_json, write_json
from lungseg.files.checksums import read_checksums
from lungseg.files.locking import opened_folder
from lungseg.imaging.ct import AIR_HU, read_ct
from lungseg.imaging.io import is_volume_file
from lungseg.imaging.masks import read_labels
from lungseg.imaging.volume import Volume

if TYPE_CHECKING:
    from lungseg.imaging.dicom.series import Series

SOURCE_FILE = "source.json"
FORMAT_VERSION = 2
_PROBES = 64
_PROBE_TOLERANCE_HU = 10  # allows a copy whose values were rounded
_OFFSET_TOLERANCE_HU = 30  # and one from which 1,000 was taken for 1,024


class MissingCT(InputError):
    """The CT of some results is not to be found."""


class OtherCT(InputError):
    """What was found, or given, is not the CT of the results."""


@dataclass(frozen=True)
class Source:
    """A CT on disk. `probes` are rows of R, A, S and HU by which a copy is recognised."""

    path: Path | None
    series: str | None = None
    acquisition: str = ""  # slice thickness and kernel, for the report
    probes: list[list[float]] = field(default_factory=list)
    voxels: str = ""  # their number and sum, which outlast a correction of the header
    key: str = ""  # under which `path`, `series` and `stamp` are kept
    stamp: str = ""  # of the DICOM files when they were last seen to hold this CT
    # Results without probes are known by their masks in `folder`.
    folder: Path | None = None
    is_given: bool = False  # `path` is the user's word, not the record's

    def is_same(self, ct: Volume) -> bool:
        if not self.probes:
            return self.folder is None or _fits_masks(self.folder, ct)
        probes: np.ndarray = np.array(self.probes)
        differences = np.maximum(ct.at(probes[:, :3], AIR_HU), AIR_HU) - probes[:, 3]
        offset = np.clip(np.median(differences), -_OFFSET_TOLERANCE_HU, _OFFSET_TOLERANCE_HU)
        # Air was cut off at AIR_HU, so it shows a part of the offset or none.
        partly = differences.clip(min(0, offset), max(0, offset))
        expected = np.where(probes[:, 3] < AIR_HU + _OFFSET_TOLERANCE_HU, partly, offset)
        return bool((np.abs(differences - expected) <= _PROBE_TOLERANCE_HU).mean() > 0.9)

    def has_voxels_of(self, ct: Volume) -> bool:
        """Whether `ct` is this CT, wherever its header now puts it."""
        return bool(self.voxels) and self.voxels == _voxels(ct)

    def moved_to(self, path: Path | str | None, series: str | None = None) -> "Source":
        """The same CT at `path`, if one is given. A copy that was given new UIDs is known by its values."""
        if path is None:
            return replace(self, series=series, stamp="") if series else self
        moved = replace(self, path=Path(path), series=series or self.series, stamp="", is_given=True)
        if moved.series and not series and not is_volume_file(Path(path)):
            from lungseg.imaging.dicom import find_series

            if not any(self.series in found.names for found in find_series(path)):
                moved = replace(moved, series=None)
        return moved

    def read(self) -> Volume:
        """The CT. Raises `MissingCT` or `OtherCT`."""
        return self._found()[0]

    def located(self) -> "Source":
        """This source, once its CT has been read and recognised, with the series that holds it."""
        return self._at(self._found()[1])

    def dicom_series(self) -> "Series":
        from lungseg.imaging.dicom import choose_series

        if self.path is None and self.acquisition:
            self._existing_path()
        if self.path is None or is_volume_file(self.path):
            raise InputError(
                "DICOM export must refer to the CT's DICOM series, and these results were not made from one; "
                "give the series' folder with --ct, or export nifti, stl or sheet."
            )
        if not self.probes and self.folder is None:
            return choose_series(self._existing_path(), self.series)
        with suppress(InputError):
            if self.stamp and self.stamp == _stamp(
                series := choose_series(self._existing_path(), self.series)
            ):
                return series
        found = self._found()[1]
        assert found is not None
        return found

    def dicom_series_sparing(self, output: Path) -> "Series":
        """The series, of which `output` must not be a file."""
        series = self.dicom_series()
        if output.is_file() and any(map(output.samefile, series.files)):
            raise InputError(f"{output.name} is a slice of the CT; name another file.")
        return series

    def remember(self, *, must: bool = False) -> None:
        """Keep the CT's place under the key. With `must`, raises `OSError` if that fails."""
        if self.path is not None:
            place = {"path": str(self.path.absolute()), "series": self.series, "stamp": self.stamp}
            (write_key if must else offer_key)(self.key, place)

    def _found(self) -> tuple[Volume, "Series | None"]:
        path, failure = self._existing_path(), None
        for series in self._candidates(path):
            try:
                ct = read_ct(path, series=series)
            except InputError as error:
                failure = failure or error
                continue
            if self.is_same(ct):
                known = read_key(self.key).get("path")
                if self.is_given and self.probes and not (known and Path(known).exists()):
                    self._at(series).remember()
                return ct, series
            failure = self._other()
        raise failure or self._other()

    def _candidates(self, path: Path) -> Iterator["Series | None"]:
        if is_volume_file(path):
            yield None
            return
        from lungseg.imaging.dicom import choose_series, find_series

        if self.series or not self.probes:
            try:
                yield choose_series(path, self.series)
            except InputError:
                if self.is_given or not self.probes:
                    raise
            else:
                return
        # Results that come from another computer do not say which series it was.
        points = np.array(self.probes)[:, :3]
        for series in find_series(path) or [choose_series(path)]:
            with suppress(InputError):
                index = series.grid.to_index(points)
                if ((index > -1) & (index < series.grid.shape)).all(axis=1).mean() > 0.5:
                    yield series

    def _at(self, series: "Series | None") -> "Source":
        return replace(self, series=series.name if series else None, stamp=_stamp(series) if series else "")

    def _other(self) -> OtherCT:
        if self.is_given:
            return OtherCT(
                "That CT is not the one these results were made from; give the right one with --ct."
            )
        return OtherCT(
            "The CT of these results has been replaced by another scan, or changed; give the original with --ct."
        )

    def _existing_path(self) -> Path:
        if self.path is None:
            raise MissingCT(
                "It is not known on this computer where the CT of these results is; give it with --ct."
            )
        if not self.path.exists():
            if self.is_given:
                raise MissingCT(f"There is no file or folder {self.path}; check the path.")
            raise MissingCT("The CT of these results has been moved or deleted; give its place with --ct.")
        return self.path


def _voxels(ct: Volume) -> str:
    return f"{ct.array.size}:{ct.array.sum(dtype=np.int64)}"


def _stamp(series: "Series") -> str:
    states = [file.stat() for file in series.files]
    return f"{sum(state.st_size for state in states)}:{sum(state.st_mtime_ns for state in states)}"


def _fits_masks(folder: Path, ct: Volume) -> bool:
    from lungseg.imaging.mask_fit import fits

    for check, kinds in (("lung", ("lobes", "lungs")), ("airway", ("bronchi", "airways"))):
        for kind in [kind for kind in kinds if (folder / f"{kind}.seg.nrrd").is_file()][:1]:
            mask = read_labels(folder / f"{kind}.seg.nrrd", kind)
            if mask.array.any() and not fits(mask, ct, check):
                return False
    return True


def describe_source(ct: Volume, path: Path | str | None, series: "str | Series | None" = None) -> Source:
    """What to keep about `ct`, which was read from `path`."""
    # The middle half of the scan holds the body, and survives cropping.
    index = np.rint(
        np.random.default_rng(0).uniform(0.25, 0.75, (_PROBES, 3)) * (np.array(ct.grid.shape) - 1)
    )
    points = ct.grid.to_ras(index).round(3)
    probes = np.column_stack([points, np.maximum(ct.at(points), AIR_HU)]).tolist()
    source = Source(None if path is None else Path(path).resolve(), probes=probes, voxels=_voxels(ct))
    if path is None or is_volume_file(Path(path)) or not Path(path).exists():
        return source
    from lungseg.imaging.dicom import choose_series

    with progress.listening(None):
        chosen = choose_series(path, series)
    acquisition = f"{chosen.thickness_mm:.3g} mm slices" + (
        f", kernel {chosen.kernel}" if chosen.kernel else ""
    )
    return replace(source, acquisition=acquisition)._at(chosen)


def write_source(source: Source, folder: Path, *, must_remember: bool = False) -> Source:
    """Write source.json, and the CT's place to its key. Returns `source` with that key."""
    source = replace(source, key=source.key or new_key())
    source.remember(must=must_remember)
    data = {"key": source.key, "acquisition": source.acquisition, **marks_of(source)}
    write_json(folder / SOURCE_FILE, FORMAT_VERSION, data)
    return source


def marks_of(source: Source) -> dict[str, Any]:
    """What the CT is recognised by."""
    return {"voxels": source.voxels, "probes": source.probes}


def read_source(folder: Path | str) -> Source | None:
    """The source of the results in `folder`; None if they were made without a CT."""
    with opened_folder(folder) as folder:
        file = folder / SOURCE_FILE
        try:
            # checksums.json has the marks too, so that results never lose the means to refuse another CT.
            data = read_json(file, FORMAT_VERSION) if file.is_file() else read_checksums(folder).get("ct")
            if data is None:
                return None
            # Version 1 held the place itself.
            place = data if "path" in data else read_key(data.get("key", ""))
            return Source(
                Path(place["path"]) if place.get("path") else None,
                place.get("series"),
                data.get("acquisition", ""),
                np.array(data["probes"], float).reshape(-1, 4).tolist(),
                data.get("voxels", ""),
                data.get("key", ""),
                place.get("stamp", ""),
                folder,
            )
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{SOURCE_FILE} is damaged; delete it and give the CT with --ct.") from error


def find_source(folder: Path | str, ct: Path | str | None = None, series: str | None = None) -> Source:
    """The recorded source of `folder`, or the same CT at `ct`."""
    return (read_source(folder) or Source(None, folder=Path(folder))).moved_to(ct, series)


def open_ct(folder: Path | str, ct: Path | str | None = None) -> Volume:
    """The CT that the results in `folder` were made from."""
    return find_source(folder, ct).read()
