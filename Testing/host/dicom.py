"""Loads a DICOM series as Slicer's DICOM module does: through ITK and GDCM, and not through the library."""

import numpy as np
import SimpleITK as sitk
import slicer
from PySide6 import QtCore

from host.pythonqt import wrap


class ctkDICOMDatabase(QtCore.QObject):
    def __init__(self, files):
        super().__init__()
        self._files = files

    @QtCore.Slot(str, result=str)
    def fileForInstance(self, uid):
        return self._files.get(uid, "")


def load_dicom(folder):
    reader = sitk.ImageSeriesReader()
    files = reader.GetGDCMSeriesFileNames(str(folder))
    reader.SetFileNames(files)
    reader.MetaDataDictionaryArrayUpdateOn()
    image = reader.Execute()
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    ijk_to_lps[:3, 3] = image.GetOrigin()
    node = slicer.util.addVolumeFromArray(
        sitk.GetArrayFromImage(image), np.diag([-1, -1, 1, 1]) @ ijk_to_lps, "2: Chest"
    )
    uids = [reader.GetMetaData(n, "0008|0018").strip("\0 ") for n in range(len(files))]
    node.SetAttribute("DICOM.instanceUIDs", " ".join(uids))
    slicer.dicomDatabase = wrap(ctkDICOMDatabase(dict(zip(uids, files, strict=True))))
    return node
