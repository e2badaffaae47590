"""What the DICOM exports share: the source's slices, its patient and study, and the codes."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from lungseg import __version__
from lungseg.errors import InputError
from lungseg.export.categories import category_of
from lungseg.imaging import anatomy
from lungseg.imaging.anatomy import Code, Structure
from lungseg.imaging.dicom.series import Series
from lungseg.imaging.dicom.slices import Slice
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume

PRODUCT = "LungSegTools"
_REFERENCES = (
    "StudyInstanceUID",
    "SeriesInstanceUID",
    "SOPInstanceUID",
    "SOPClassUID",
    "FrameOfReferenceUID",
)
# These must be present and may be empty, yet anonymisers delete them.
_REQUIRED = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "ReferringPhysicianName"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "PositionReferenceIndicator"),
)
_COPIED = (
    *_REQUIRED,
    *("SpecificCharacterSet", "StudyInstanceUID", "FrameOfReferenceUID", "StudyDescription", "PatientAge"),
    *("IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
)
_ALIGNMENT_VOXELS = 0.05
_SERIES_NUMBER = 9001  # sorts after the scanner's own series


def item(**values: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def new_instance(series: Series, sop_class: str, modality: str, description: str) -> Dataset:
    """An object in a new series of the CT's patient, study and frame of reference."""
    if missing := [key for key in _REFERENCES if not all(part.header.get(key) for part in series.slices)]:
        raise InputError(
            f"The CT has no {missing[0]}, so nothing can refer to it; use the original series, "
            "or export nifti or stl."
        )
    if not series.has_one_uid:
        raise InputError(
            "Each slice of the CT has a series UID of its own, so nothing can refer to it as a series; use the "
            "original series, or export nifti or stl."
        )
    date, now = time.strftime("%Y%m%d %H%M%S").split()
    dataset = item(
        **dict.fromkeys(_REQUIRED, ""),
        SOPClassUID=sop_class,
        SOPInstanceUID=uid.generate_uid(None),
        InstanceCreationDate=date,
        InstanceCreationTime=now,
        InstanceNumber=1,
        Modality=modality,
        SeriesInstanceUID=uid.generate_uid(None),
        SeriesNumber=_SERIES_NUMBER,
        SeriesDate=date,
        SeriesTime=now,
        SeriesDescription=f"{PRODUCT} (research) {description}"[:64],
        Manufacturer=PRODUCT,
        ManufacturerModelName="lungseg",
        DeviceSerialNumber="1",
        SoftwareVersions=__version__,
    )
    for keyword in _COPIED:
        if keyword in series.header:
            dataset.add(series.header[keyword])
    return dataset


def instance_reference(header: Dataset) -> Dataset:
    return item(ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID)


def image_reference(part: Slice) -> Dataset:
    reference = instance_reference(part.header)
    if "PerFrameFunctionalGroupsSequence" in part.header:
        reference.ReferencedFrameNumber = part.frame + 1
    return reference


def save(dataset: Dataset, path: Path) -> None:
    """In implicit VR, which every reader takes, and which alone allows a contour of more than 64 kB."""
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    dataset.save_as(path, enforce_file_format=True)


def on_slices(labels: Volume, series: Series) -> np.ndarray:
    """`labels` as one plane for each of the series' slices."""
    index_to_index = (np.linalg.inv(series.grid.index_to_ras) @ labels.grid.index_to_ras)[:3]
    corners = series.grid.to_index(labels.grid.to_ras(np.eye(4, 3) * (np.array(labels.grid.shape) - 1)))
    is_unit = np.allclose(np.abs(index_to_index[:, :3]).sum(axis=0), 1, atol=1e-2)
    planes = None
    if is_unit and np.abs(corners - np.rint(corners)).max() <= _ALIGNMENT_VOXELS:
        planes, wanted = resample(labels, series.grid).array, np.rint(series.planes).astype(int)
        if not np.array_equal(wanted, np.arange(len(planes))):
            planes = planes[wanted]
    if planes is None or not planes.any():
        raise InputError(
            "These results do not lie on the voxels of that DICOM series; give the series that they were "
            "made from, and if it was moved in Slicer, segment it without the transform."
        )
    return planes.astype(np.uint8, copy=False)


def concept(code: Code, scheme: str = "SCT") -> Dataset:
    return item(CodeValue=code.value, CodingSchemeDesignator=scheme, CodeMeaning=code.meaning)


def coded(structure: Structure, type_keyword: str) -> dict[str, list[Dataset]]:
    """The code sequences that say what a structure is and on which side. A part of a lobe also gets that
    lobe as its region, since most segments have no code of their own."""
    kind = concept(structure.code)
    if structure.modifier:
        kind.SegmentedPropertyTypeModifierCodeSequence = [concept(structure.modifier)]
    codes = {
        "SegmentedPropertyCategoryCodeSequence": [concept(category_of(structure))],
        type_keyword: [kind],
    }
    lobe = anatomy.LOBES.get(structure.lobe)
    if lobe is not None and lobe is not structure:
        region = concept(lobe.code)
        if lobe.modifier:
            region.AnatomicRegionModifierSequence = [concept(lobe.modifier)]
        codes["AnatomicRegionSequence"] = [region]
    return codes
