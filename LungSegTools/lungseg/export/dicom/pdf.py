"""A PDF as a DICOM object in the patient's study."""

from pathlib import Path

from pydicom import uid

from lungseg.export.dicom import common
from lungseg.imaging.dicom.series import Series

_TITLE = "Theatre sheet"


def patient_line(series: Series) -> str:
    """Who the patient is, and which scan this is, as the CT's header has it."""

    def date(keyword: str) -> str:
        text = str(series.header.get(keyword) or "")
        return f"{text[:4]}-{text[4:6]}-{text[6:]}" if len(text) == 8 else text

    name = str(series.header.get("PatientName") or "").split("=")[0]
    family, *given = name.split("^")
    facts = {
        "Patient:": ", ".join(filter(None, [family, " ".join(given).strip()])) or "(no name in the CT)",
        "ID": series.header.get("PatientID"),
        "born": date("PatientBirthDate"),
        "CT of": date("StudyDate"),
    }
    return "; ".join(f"{label} {value}" for label, value in facts.items() if value)


def write_dicom_pdf(document: bytes, series: Series, path: Path) -> None:
    dataset = common.new_instance(series, uid.EncapsulatedPDFStorage, "DOC", _TITLE.lower())
    # A document has no place in the patient.
    del dataset.FrameOfReferenceUID, dataset.PositionReferenceIndicator
    sources = {part.header.SOPInstanceUID: common.instance_reference(part.header) for part in series.slices}
    dataset.update(
        common.item(
            ConversionType="WSD",
            BurnedInAnnotation="YES",
            ContentDate=dataset.SeriesDate,
            ContentTime=dataset.SeriesTime,
            AcquisitionDateTime="",
            DocumentTitle=_TITLE,
            ConceptNameCodeSequence=[],
            SourceInstanceSequence=list(sources.values()),
            MIMETypeOfEncapsulatedDocument="application/pdf",
            EncapsulatedDocument=document + bytes(len(document) % 2),
            EncapsulatedDocumentLength=len(document),
        )
    )
    common.save(dataset, path)
