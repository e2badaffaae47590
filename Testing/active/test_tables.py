import numpy as np
import pytest

from lungseg.active.case_table import read_cases, read_rows
from lungseg.active.intake import create_study, infer_classes
from lungseg.active.settings import Kind, Settings
from lungseg.errors import InputError
from lungseg.imaging.io import write_volume
from lungseg.imaging.volume import Grid, Volume
from lungseg.tables import write_table


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "cases.csv").write_bytes(text.encode(encoding))
        return read_cases(tmp_path / "cases.csv")

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffcase,image,label\r\né 1,in/a.nrrd,benign\r\n2,in/b.nrrd,\r\n",
        "sep=;\n Case ID ; Image ;LABEL\n\né 1 ;in\\a.nrrd; Benign \n;;\n2;in\\b.nrrd;NA\n",
        'Nodules, 2024\n\ncase\timage\tlabel\t\né 1\t"""in/a.nrrd"""\tBENIGN\t\n2\tin/b.nrrd\n',
    ],
)
def test_tables_as_people_save_them(read, tmp_path, text):
    assert [(c.name, c.source.image, c.label) for c in read(text)] == [
        ("é 1", tmp_path / "in/a.nrrd", "benign"),
        ("2", tmp_path / "in/b.nrrd", None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case,image\na,a.nrrd\nA,b.nrrd\n", "line 2 and in cases.csv, line 3"),
        ("name,picture\na,a.nrrd\n", "no header with the columns case and image"),
        ("case,image\n", "no cases"),
        ("case,image\na,\n", "line 2 has no image"),
        ("case,image\n,a.nrrd\n", "line 2 has no case"),
        ("case,image\na,one,two.nrrd\n", "more cells"),
        ("case,image,label,Label\na,a.nrrd,0,1\n", "two columns"),
        ("case,image,r_mm,a_mm,s_mm\na,a.nrrd,1,2,\n", "part of a point"),
        ('case,image,r_mm,a_mm,s_mm\na,a.nrrd,1,2,"1,250"\n', "may mark thousands"),
        ("case,image,split\na,a.nrrd,val\n", "train or test"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["Nodules"],
        [],
        ["Case", "Image", "Label", "Patient"],
        [7, "a.nrrd", 1.0, 42],
        [],
        [8, "b.nrrd"],
    ):
        sheet.append(row)
    sheet["D4"].number_format = "0000"
    book.save(tmp_path / "cases.xlsx")
    cases = read_cases(tmp_path / "cases.xlsx")
    assert [(c.name, c.label, c.patient) for c in cases] == [("7", "1", "0042"), ("8", None, "")]
    (tmp_path / "cases.xlsx").write_text("case,image")
    with pytest.raises(InputError, match="save it again"):
        read_cases(tmp_path / "cases.xlsx")


def test_labels_under_another_name_are_asked_about_and_unused_columns_named(lungseg, tmp_path):
    (table := tmp_path / "cases.csv").write_text(
        "case,image,Diagnosis,Age\na,a.nrrd,cancer,60\nb,b.nrrd,scar,70\n"
    )
    refusal = lungseg("active", "init", tmp_path / "study", table)
    assert (refusal.code, "--label-column diagnosis" in refusal.err) == (2, True)
    said = lungseg("active", "init", tmp_path / "study", table, "--label-column", "Diagnosis").out
    assert all(part in said for part in ("not used: age.", "2 labelled", "Positive class: cancer"))
    assert (
        "diagnosis, age" in lungseg("active", "init", tmp_path / "other", table, "--label-column", "none").out
    )


def test_a_whole_ct_without_a_point_is_a_scan(tmp_path):
    for name, half_mm in (("chest", 150), ("crop", 20)):
        grid = Grid.upright([-half_mm] * 3, [half_mm] * 3, 10)
        write_volume(Volume(np.zeros(grid.shape, np.int16), grid), tmp_path / f"{name}.nii.gz")
    assert [case.source.kind for case in read_cases(tmp_path)] == [Kind.SCAN, Kind.NODULE]


def test_a_table_in_another_encoding_is_refused(read):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read("case,image\né,é.nrrd\n", "cp1252")


def test_a_point_is_in_the_frame_that_its_columns_name(read):
    assert read("case;image;L (mm);P (mm);S (mm)\na;a.nrrd;10,500;20;-30\n")[0].source.point_ras == (
        -10.5,
        -20,
        -30,
    )
    assert read("case,image,r_mm,a_mm,s_mm\na,a.nrrd,10.5,20,-30\n")[0].source.point_ras == (10.5, 20, -30)


def test_a_folder_lists_images_and_dicom_folders(tmp_path):
    for name in ("a.NII.GZ", "b.v2.nrrd", "b.seg.nrrd", "notes.txt", "._a.nii.gz"):
        (tmp_path / name).touch()
    (tmp_path / "series").mkdir()
    assert [case.name for case in read_cases(tmp_path, kind=Kind.SCAN)] == ["a", "b.v2", "series"]


def labelled(read, *labels):
    return read("case,image,label\n" + "".join(f"{i},{i}.nrrd,{label}\n" for i, label in enumerate(labels)))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["", ""], ("benign", "malignant")),
        (["Malignant"], ("benign", "malignant")),
        (["1.0", "1"], ("0", "1")),
        (["cancer", "normal"], ("normal", "cancer")),
        (["grade 2", "grade 1", "grade 3"], ("grade 1", "grade 2", "grade 3")),
    ],
)
def test_classes_come_from_the_labels_with_the_finding_last(read, labels, classes):
    assert infer_classes(labelled(read, *labels)) == classes


def test_a_misspelt_label_does_not_become_a_class(read):
    with pytest.raises(InputError, match="'malignent' looks like a slip for 'malignant'"):
        infer_classes(labelled(read, "benign", "malignant", "malignant", "malignent"))
    with pytest.raises(InputError, match="Only one case has the label 'ask again'"):
        infer_classes(labelled(read, *["benign", "malignant"] * 10, "ask again"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case,image,margin\na,a.nrrd,sharp\n", "'sharp' in the column margin"),
        ("case,image\na,a.nrrd\n", "the column 'margin'"),
        ("case,image,margin,label\na,a.nrrd,1,maybe\n", "benign or malignant"),
        ("case,image,margin,patient,split\na,a.nrrd,1,P,test\nb,b.nrrd,1,p,train\n", "both train and test"),
    ],
)
def test_a_refused_table_leaves_no_study(read, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        create_study(tmp_path / "study", read(text), Settings(characteristics=("margin",)))
    assert not (tmp_path / "study").exists()


def test_accents_in_either_form_are_one_patient_and_one_label(read):
    first, second = read(
        "case,image,patient,label\na,a.nii,Jos\u00e9,b\u00e9nin\nb,b.nii,Jose\u0301,be\u0301nin\n"
    )
    assert (first.patient_key, first.label) == (second.patient_key, second.label)


def test_a_name_that_was_guarded_against_spreadsheets_comes_back_as_it_was(tmp_path):
    write_table(tmp_path / "labels.csv", ["case", "label"], [{"case": "-12", "label": "+"}])
    (row,) = read_rows(tmp_path / "labels.csv", ["case", "label"])
    assert row.cells == {"case": "-12", "label": "+"}


def test_predictions_never_replace_the_study(lungseg, study, example):
    outcome = lungseg(
        "active", "predict", study.folder, example / "cases.csv", "-o", study.folder / "study.sqlite"
    )
    assert (outcome.code, "ending in .csv" in outcome.err) == (2, True)
