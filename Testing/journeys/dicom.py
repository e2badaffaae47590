"""From a DICOM series, as Slicer loads it, to objects that refer to it."""

import numpy as np

from journeys import patient


def _write_series(ct, folder):
    """Axial slices of an upright CT. Returns each instance's height."""
    import pydicom
    from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

    to_lps = np.diag([-1, -1, 1, 1]) @ ct.grid.index_to_ras
    steps = np.linalg.norm(to_lps[:3, :3], axis=0)
    shared = {
        f"{name}UID": generate_uid() for name in ("StudyInstance", "SeriesInstance", "FrameOfReference")
    }
    shared |= {"Modality": "CT", "PatientName": "Doe^Jane", "PatientID": "1", "StudyDate": "20200101"}
    shared |= {"StudyTime": "120000", "StudyID": "1", "SeriesNumber": 2, "SeriesDescription": "Chest"}
    shared |= {"RescaleIntercept": 0, "RescaleSlope": 1, "SOPClassUID": CTImageStorage}
    shared |= {"PixelSpacing": steps[1:].tolist(), "SliceThickness": steps[0]}
    shared["ImageOrientationPatient"] = [*(to_lps[:3, 2] / steps[2]), *(to_lps[:3, 1] / steps[1])]
    heights = {}
    for k, plane in enumerate(ct.array):
        data = pydicom.Dataset()
        data.update(shared)
        data.set_pixel_data(np.ascontiguousarray(plane, np.int16), "MONOCHROME2", 16)
        data.InstanceNumber, data.ImagePositionPatient = k + 1, (to_lps @ [k, 0, 0, 1])[:3].round(3).tolist()
        data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        data.save_as(folder / f"{k}.dcm", enforce_file_format=True)
        heights[data.SOPInstanceUID] = data.ImagePositionPatient[2]
    return heights


def export_for_a_dicom_series(app, folder):
    import pydicom

    from LungSegToolsLib.results import add_results

    truth = patient.phantom()
    heights = _write_series(truth.ct, patient.new_folder(folder / "series"))
    ct = app.load_dicom(folder / "series")
    add_results(ct, {"lobes": truth.lobes}, models={})
    panel = app.open("LungSegTools")
    app.choose(panel.ui.formatBox, "dicom-seg")
    app.run(panel.ui.exportButton, patient.new_folder(folder / "out"))

    written = pydicom.dcmread(folder / "out" / "lobes.dcm")
    (series,) = written.ReferencedSeriesSequence
    assert {one.ReferencedSOPInstanceUID for one in series.ReferencedInstanceSequence} <= set(heights)
    shared = written.SharedFunctionalGroupsSequence[0]
    across, down = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3)).astype(
        float
    )
    steps = np.array([down, across]) * np.array(shared.PixelMeasuresSequence[0].PixelSpacing, float)[:, None]
    counts = np.zeros(6, int)
    for frame, groups in zip(written.pixel_array, written.PerFrameFunctionalGroupsSequence, strict=True):
        corner = np.array(groups.PlanePositionSequence[0].ImagePositionPatient, float)
        number = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        assert (truth.lobes.at((corner + np.argwhere(frame) @ steps) * [-1, -1, 1]) == number).all()
        counts[number] += frame.sum()
    assert counts[1:].tolist() == np.bincount(truth.lobes.array.ravel())[1:].tolist()


def send_a_theatre_sheet_to_the_pacs(app, folder):
    import pydicom

    from lungseg.export.results import write_results
    from lungseg.imaging.ct import read_ct

    truth, series = patient.phantom(), patient.new_folder(folder / "series")
    _write_series(truth.ct, series)
    write_results(patient.case(), folder / "results", ct=read_ct(series), source=series)
    panel = app.open("BronchialSegments")
    app.run(panel.ui.openButton, folder / "results")
    app.type("L")
    app.click("Red", truth.nodule.grid.to_ras(np.argwhere(truth.nodule.array).mean(axis=0)))
    app.finish(panel)
    app.choose(panel.ui.formatBox, "dicom-pdf")
    app.run(panel.ui.exportButton, patient.new_folder(folder / "out"))
    sheet, first = pydicom.dcmread(folder / "out" / "dicom-pdf.dcm"), pydicom.dcmread(series / "0.dcm")
    assert (sheet.PatientName, sheet.StudyInstanceUID) == (first.PatientName, first.StudyInstanceUID)
    assert sheet.EncapsulatedDocument.startswith(b"%PDF")
