import numpy as np
import pydicom
import pytest

from lungseg.active.annotator import Annotator
from lungseg.active.case_edits import edit_case, remove_cases, restore_case
from lungseg.active.case_table import read_cases
from lungseg.active.example import make_nodule
from lungseg.active.intake import add_cases, add_point, create_study
from lungseg.active.patients import link_earlier_cases, patients_of
from lungseg.active.records import Listing, NewCase, Source
from lungseg.active.settings import Kind, Settings
from lungseg.errors import InputError


def dicom_folder(folder, patient_id):
    folder.mkdir(parents=True)
    image = pydicom.Dataset()
    image.update({"PatientID": patient_id, "SOPClassUID": pydicom.uid.CTImageStorage})
    image.set_pixel_data(np.zeros((2, 2), np.int16), "MONOCHROME2", 16)
    image.save_as(folder / "IM1", enforce_file_format=True)
    return folder


def test_scans_of_one_dicom_patient_stay_together_and_the_id_is_not_stored(tmp_path):
    for number in range(12):
        dicom_folder(tmp_path / f"scans/{number:02}", f"SECRET-{number // 3}")
    with create_study(tmp_path / "study", read_cases(tmp_path / "scans"), Settings(test_share=0.5)) as study:
        sides = np.reshape([case.is_test for case in study.all_cases()], (4, 3))
        assert sorted(sides.sum(axis=1)) == [0, 0, 3, 3]
        for number, is_test in enumerate(sides[:, 0]):
            scan = tmp_path / f"scans/{3 * number:02}"
            assert add_point(study, make_nodule(8), (0, 0, 0), scan=scan).is_test == is_test
    assert not any(b"secret" in file.read_bytes().lower() for file in study.folder.rglob("*.*"))


def test_what_an_anonymiser_wrote_for_everybody_joins_nobody(tmp_path):
    def patients(name, identity, codes):
        scans = [dicom_folder(tmp_path / f"{name}{n}", identity) for n in range(len(codes))]
        return len(
            set(
                patients_of(
                    [NewCase("c", Source(Kind.SCAN, s), p) for s, p in zip(scans, codes, strict=True)]
                )
            )
        )

    assert patients("a", "Anonymous", ["", ""]) == 2
    assert patients("b", "12345", ["P1", "P2"]) == 1
    assert patients("c", "12345", ["P1", "P2", "P3", "P4"]) == 4


def test_a_patient_who_proves_to_be_on_both_sides_goes_to_training(tmp_path):
    cases = [NewCase(n, Source(Kind.SCAN, tmp_path / n), is_test=n == "a") for n in "ab"]
    with create_study(tmp_path / "study", cases, Settings()) as study:
        for case in cases:
            dicom_folder(case.source.image, "12345")
        link_earlier_cases(study)
        assert [case.is_test for case in study.all_cases()] == [False, False]
        with pytest.raises(InputError, match="already in train"):
            add_cases(study, [NewCase("c", cases[0].source, is_test=True)])


def test_a_removed_case_leaves_every_list_and_comes_back_with_its_label(study, example):
    name, before = study.cases(Listing.FINISHED)[0].name, study.counts()
    label = study.case(name).label
    with pytest.raises(InputError, match="no case 'nothing'"):
        remove_cases(study, [name, "nothing"])
    remove_cases(study, [name], reason="duplicate")
    assert (study.counts().labelled, len(study.members(Kind.NODULE))) == (before.labelled - 1, 59)
    assert study.cases(Listing.REMOVED)[0].status_text == "removed: duplicate"
    add_cases(study, [NewCase(name, Source(Kind.NODULE, example / "other.nrrd"))])
    with pytest.raises(InputError, match="already has a case"):
        restore_case(study, name)
    edit_case(study, name, new_name="other")
    assert restore_case(study, name.upper()).label == label


def test_an_edit_moves_a_case_to_its_patient_and_withdraws_labels_of_another_place(study):
    case, tested = study.cases()[0], study.cases(Listing.TEST)[0]
    Annotator(study, "reader").label(case.name, "benign")
    assert edit_case(study, case.name, patient="new code").is_test is False
    moved = edit_case(study, case.name, patient=tested.patient)
    assert (moved.is_test, moved.label, study.case(tested.name).is_test) == (True, "benign", True)
    assert edit_case(study, case.name, point_ras=(9, 9, 0)).label is None
    assert study.source(case).point_ras == (9, 9, 0)
