"""DICOM RT Structure Sets."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from lungseg import progress
from lungseg.export.dicom import common
from lungseg.export.dicom.common import image_reference, item
from lungseg.export.dicom.contours import outlines
from lungseg.imaging import anatomy
from lungseg.imaging.anatomy import Structure
from lungseg.imaging.dicom.series import Series
from lungseg.imaging.relabel import labels_in
from lungseg.imaging.volume import Volume, bounding_box

# A resection is no organ, and must not pass for a target either; the type may be empty.
_TYPES = {anatomy.LESION[1]: "GTV", anatomy.RESECTION[1]: ""}
_STUDY_CLASS_UID = "1.2.840.10008.3.1.2.3.1"  # what planning systems expect in a study reference


def write_rtstruct(masks: Mapping[str, Volume], series: Series, path: Path) -> None:
    """One structure set with a region for every label of every map, contoured on the series' slices."""
    dataset = _structure_set(series, ", ".join(masks))
    regions: dict[str, tuple[Structure, list[Dataset]]] = {}
    for kind, labels in masks.items():
        for label, contours in sorted(_contours(labels, series).items()):
            structure = anatomy.TABLES[kind][label]
            # An undivided segment is among the subsegments too, and planning systems refuse equal names.
            regions.setdefault(structure.title, (structure, contours))
    outlined, observations = [], []
    for number, (structure, contours) in enumerate(regions.values(), 1):
        dataset.StructureSetROISequence.append(
            item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=dataset.FrameOfReferenceUID,
                ROIName=structure.title,
                ROIGenerationAlgorithm="SEMIAUTOMATIC",
            )
        )
        outlined.append(
            item(ROIDisplayColor=list(structure.colour), ContourSequence=contours, ReferencedROINumber=number)
        )
        observations.append(
            item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType=_TYPES.get(structure, "ORGAN"),
                ROIInterpreter="",
                **common.coded(structure, "RTROIIdentificationCodeSequence"),
            )
        )
    dataset.ROIContourSequence, dataset.RTROIObservationsSequence = outlined, observations
    common.save(dataset, path)


def _structure_set(series: Series, description: str) -> Dataset:
    dataset = common.new_instance(series, uid.RTStructureSetStorage, "RTSTRUCT", description)
    dataset.update(
        item(
            OperatorsName="",
            StructureSetLabel=common.PRODUCT,
            StructureSetDate=dataset.SeriesDate,
            StructureSetTime=dataset.SeriesTime,
            StructureSetROISequence=[],
            ReferencedFrameOfReferenceSequence=[_frame_of_reference(series)],
            ApprovalStatus="UNAPPROVED",
        )
    )
    return dataset


def _frame_of_reference(series: Series) -> Dataset:
    images = item(SeriesInstanceUID=series.uid, ContourImageSequence=[*map(image_reference, series.slices)])
    study = item(
        ReferencedSOPClassUID=_STUDY_CLASS_UID,
        ReferencedSOPInstanceUID=series.header.StudyInstanceUID,
        RTReferencedSeriesSequence=[images],
    )
    return item(FrameOfReferenceUID=series.header.FrameOfReferenceUID, RTReferencedStudySequence=[study])


def _contours(labels: Volume, series: Series) -> dict[int, list[Dataset]]:
    """Each label's items of the contour sequence."""
    contours = defaultdict(list)
    planes = common.on_slices(labels, series)
    filled, rows, columns = bounding_box(planes)
    for index in progress.track(range(filled.start, filled.stop), "Tracing contours"):
        part, plane = series.slices[index], planes[index, rows, columns]
        image = image_reference(part)
        for label in labels_in(plane).tolist():
            mask = plane == label
            box = bounding_box(mask[None])[1:]
            for polygon in outlines(mask[box]):
                pixels = np.add(polygon, (columns.start + box[1].start, rows.start + box[0].start))
                contour = item(
                    ContourImageSequence=[image],
                    ContourGeometricType="CLOSED_PLANAR",
                    NumberOfContourPoints=len(pixels),
                    ContourData=(part.position_lps + pixels @ part.steps_lps).round(3).ravel().tolist(),
                )
                contours[label].append(contour)
    return contours
