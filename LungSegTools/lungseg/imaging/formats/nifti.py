"""NIfTI, through nibabel: ITK straightens a tilted grid and reads a truncated file without complaint."""

from collections.abc import Mapping
from pathlib import Path

import nibabel
import numpy as np
from isal import igzip
from nibabel.spatialimages import HeaderDataError

from lungseg import progress
from lungseg.errors import InputError
from lungseg.imaging.formats.packing import GZIP_MAGIC, packed, read_voxels
from lungseg.imaging.formats.stored import Stored
from lungseg.imaging.volume import Volume

ERRORS = (HeaderDataError,)
_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}
_SCANNER_FRAME = 1
# Direction cosines are stored in single precision, and often come from six decimals in DICOM.
_SHEAR_TOLERANCE = 1e-4


def read(path: Path) -> Stored:
    header, deflated = _read_header(path)
    shape = header.get_data_shape()
    shape = (*shape, 1, 1)[: max(len(shape), 3)]
    skip = max(header.get_data_offset(), header.single_vox_offset)
    voxels = read_voxels(path, shape, header.get_data_dtype(), deflated=deflated, skip=skip)
    slope, intercept = header.get_slope_inter()
    if (slope, intercept) not in ((None, None), (1, 0)) and voxels.dtype.kind in "iuf":
        voxels = np.multiply(voxels, slope, dtype=np.result_type(voxels, np.float32))
        voxels += intercept
    return Stored(voxels.reshape(-1, *shape[2::-1]), *placement(header, path.name))


def _read_header(path: Path) -> tuple[nibabel.Nifti1Header, bool]:
    """The header without its extensions, and whether the file is gzipped, which browsers undo without renaming."""
    with path.open("rb") as file:
        deflated = file.peek().startswith(GZIP_MAGIC)
        block = (igzip.open(file) if deflated else file).read(nibabel.Nifti2Header.sizeof_hdr)
    kinds = [kind for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header) if kind.may_contain_header(block)]
    # nibabel's own repairs would turn a voxel size of 0 into 1 mm.
    header = kinds[0](block[: kinds[0].sizeof_hdr], check=False)
    header["pixdim"][:4] = -1 if header["pixdim"][0] < 0 else 1, *np.abs(header["pixdim"][1:4])
    if not header["pixdim"][1:4].all():
        header["qform_code"] = 0
    return header, deflated


def placement(header: nibabel.Nifti1Header, name: str) -> tuple[np.ndarray, bool]:
    """The matrix from (i, j, k) to RAS millimetres, and whether the header orients it in a patient."""
    matrix, oriented = _chosen_matrix(header, name)
    matrix[:3] *= _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) & 7, 1.0)
    return matrix, oriented


def _chosen_matrix(header: nibabel.Nifti1Header, name: str) -> tuple[np.ndarray, bool]:
    """The one of the header's two matrices that Slicer would use, unless they contradict each other."""
    sform, sform_code = header.get_sform(coded=True)
    qform, _ = header.get_qform(coded=True)
    if sform is None and qform is None:
        return np.diag([*header["pixdim"][1:4], 1.0]), False
    if sform is None or qform is None:
        return (qform if sform is None else sform), True
    agreement = (_cosines(sform) * _cosines(qform)).sum(axis=0)
    if agreement.min() < np.cos(np.pi / 4):
        raise InputError(
            f"The two orientations in {name} (sform and qform) contradict each other, so left and right "
            "are uncertain; convert it from DICOM again, or clear the wrong one."
        )
    return (sform if sform_code == _SCANNER_FRAME or _is_sheared(sform) else qform), True


def _cosines(matrix: np.ndarray) -> np.ndarray:
    return matrix[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0).clip(1e-12)


def _is_sheared(matrix: np.ndarray) -> bool:
    return not np.allclose(_cosines(matrix).T @ _cosines(matrix), np.eye(3), atol=_SHEAR_TOLERANCE)


def write(volume: Volume, path: Path, metadata: Mapping[str, str]) -> None:
    """NIfTI has no place for `metadata`."""
    matrix = volume.grid.ijk_to_ras
    header = nibabel.Nifti1Header()
    header.set_data_dtype(volume.array.dtype)
    header.set_data_shape(volume.grid.shape[::-1])
    header.set_data_offset(header.single_vox_offset)
    header.set_xyzt_units("mm")
    header.set_sform(matrix, _SCANNER_FRAME)
    header.set_qform(matrix, 0 if _is_sheared(matrix) else _SCANNER_FRAME)
    if _is_sheared(matrix):
        progress.note(
            f"{path.name} keeps the gantry tilt in its sform, which Slicer cannot open; "
            "for Slicer, write .nrrd."
        )
    start = header.binaryblock.ljust(header.single_vox_offset, b"\0")
    with path.open("wb") as file:
        if path.suffix.lower() == ".gz":
            file.write(packed(volume.array, before=start))
        else:
            file.writelines([start, *(plane.tobytes() for plane in volume.array)])
