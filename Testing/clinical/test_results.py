import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest

from lungseg.bronchi.case import build_case
from lungseg.bronchi.case_file import read_case
from lungseg.bronchi.corrections import Swap
from lungseg.chest.phantom import make_phantom
from lungseg.cohort.summary import summarise
from lungseg.errors import InputError
from lungseg.export import results as results_module
from lungseg.export.results import write_chest_results, write_results
from lungseg.export.sections import overview_sections
from lungseg.export.source import MissingCT, OtherCT, describe_source, open_ct, read_source
from lungseg.export.surfaces import airway_surfaces, lung_surfaces
from lungseg.imaging.io import write_volume
from lungseg.imaging.masks import write_labels
from lungseg.imaging.volume import Grid, Volume


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_volume_table_has_a_row_for_each_segment(written, case):
    table = rows(written / "volumes.csv")
    assert [int(row["label"]) for row in table] == list(range(1, 19))
    assert [float(row["volume_ml"]) for row in table] == pytest.approx(
        list(case.volumes_ml.values()), abs=0.01
    )
    assert (table[10]["segment"], table[10]["status"], table[10]["reviewed"]) == ("LS1+2", "found", "no")


def test_the_report_stands_alone_and_names_no_patient(written):
    page = (written / "report.html").read_text(encoding="utf-8")
    assert {link[:15] for link in re.findall(r'(?:href|src)="([^"]*)"', page)} == {"data:image/jpeg"}
    assert all(word in page for word in ("Axial", "Coronal", "Sagittal", "RB10", "LS7+8 anteromedial basal"))
    assert "2 mm slices, kernel &lt;b&gt;B31f" in page
    uid = read_source(written).series.encode()
    for data in contents(written).values():
        assert not any(word in data for word in (b"Secretname", b"SECRET-", uid))


@pytest.mark.parametrize(("order", "flips"), [((0, 1, 2), (1, 1, 1)), ((2, 0, 1), (-1, 1, -1))])
def test_pictures_are_marked_and_oriented_as_radiologists_expect(chest, order, flips):
    def stored(volume):
        array = volume.array.transpose(order)
        turned = Volume(array, Grid(array.shape, volume.grid.index_to_ras[:, [*order, 3]]))
        return turned.crop(tuple(slice(None, None, step) for step in flips))

    segments = stored(chest.segments)
    figures = [
        *overview_sections({"segments": segments}, "segments", stored(chest.ct)),
        *lung_surfaces(segments, "segments"),
        *airway_surfaces(stored(chest.bronchi), "bronchi"),
    ]
    assert len(figures) == 16
    for figure in figures:
        x, y = ({re.sub("[SB]", "", name[2]): name[axis] for name in figure.names} for axis in (0, 1))
        if figure.title.startswith(("Axial", "Coronal", "From the front")):
            assert figure.view.marks[:2] == ("R", "L")
            assert max(v for k, v in x.items() if k[0] == "R") < min(v for k, v in x.items() if k[0] == "L")
        else:
            side = next(iter(x))[0]
            assert (x[f"{side}3"] < x[f"{side}6"]) == (figure.view.marks[0] == "A")
            assert y[f"{side}3"] < y[f"{side}10"]
            assert (side == "R") == ("right" in figure.title.lower())
    # The outer side of the right lung, where S4 is, has the front on the viewer's right.
    assert (figures[9].title, figures[9].view.marks[1]) == ("Right lung, lateral", "A")
    assert "RS4" in {name for *_, name in figures[9].names}
    assert "RS7" in {name for *_, name in figures[10].names}


def test_a_failed_run_leaves_earlier_results_whole(results, case, monkeypatch):
    before = contents(results)
    monkeypatch.setattr(results_module, "render_report", None)
    with pytest.raises(TypeError):
        write_results(case.corrected(Swap(1, 2)), results)
    assert contents(results) == before


def test_files_of_an_earlier_run_are_set_aside(results, chest):
    (results / "notes.txt").write_text("mine")
    write_results(build_case(chest.airways), results)
    names = {file.name for file in results.iterdir()} - {"airways.seg.nrrd"}
    own = {"bronchi.seg.nrrd", "case.json", "report.html", "source.json", "checksums.json"}
    assert names == {*own, "notes.txt", "superseded"}
    (aside,) = results.glob("superseded/*")
    assert read_case(aside).volumes_ml[1] > 0
    assert "RB6 superior" in (results / "report.html").read_text(encoding="utf-8")


def test_saving_a_case_without_a_correction_keeps_a_copy_and_the_source(results, case, chest):
    write_results(case.corrected(Swap(1, 2)).with_review(1, True), results, ct=chest.ct)
    assert [row["reviewed"] for row in rows(results / "volumes.csv")[2:4]] == ["yes", "no"]
    assert read_source(results).path.name == "Secretname é"
    assert not (results / "superseded").exists()
    write_results(case, results, ct=chest.ct)
    (kept,) = results.glob("superseded/*/case.json")
    assert len(json.loads(kept.read_bytes())["corrections"]) == 1


def test_a_chest_without_segments(chest, tmp_path):
    masks = {"lungs": chest.lungs, "lobes": chest.lobes, "airways": chest.airways}
    write_chest_results(masks, tmp_path, ct=chest.ct, warnings=["<script>x</script>"])
    structures = [row["structure"] for row in rows(tmp_path / "volumes.csv")]
    assert structures == ["Right lung", "Left lung", "RUL", "RML", "RLL", "LUL", "LLL", "Airways"]
    assert "&lt;script&gt;x" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_moved_ct_is_recognised_and_another_refused(results, chest, dicom, tmp_path):
    copy = shutil.copytree(dicom, tmp_path / "moved")
    assert np.array_equal(
        open_ct(results, copy).at(chest.ct.grid.to_ras([9, 90, 80])), chest.ct.array[9, 90, 80]
    )
    write_volume(chest.ct.like(chest.ct.array[:, :, ::-1]), tmp_path / "other.nrrd")
    with pytest.raises(InputError, match="not the one"):
        open_ct(results, tmp_path / "other.nrrd")


def test_another_ct_is_refused_whatever_the_folder_has_lost(lungseg, results, chest, case, tmp_path):
    write_volume(make_phantom(seed=4, spacing_mm=3.0).ct, other := tmp_path / "other.nrrd")
    write_volume(chest.ct, same := tmp_path / "same.nrrd")
    export = "export", results, "--format", "nifti", "--parenchyma", "-o", tmp_path / "x", "--ct"
    plan = "plan", results, "--point", "70,0,-60", "--diameter", 9, "--ct"
    for lost in ("source.json", "checksums.json"):
        (results / lost).unlink()
        for command in (export, plan):
            assert "not the one" in lungseg(*command, other).err
        assert lungseg(*export, same).code == 0


def test_a_replaced_ct_is_told_from_a_missing_one_and_found_again(lungseg, case, chest, tmp_path):
    write_volume(chest.ct, ct := tmp_path / "ct.nrrd")
    write_chest_results({"lungs": case.lungs}, out := tmp_path / "out", ct=chest.ct, source=ct)
    assert lungseg("where", out).out == f"{ct}\n"
    moved = ct.rename(tmp_path / "moved.nrrd")
    with pytest.raises(MissingCT, match="moved or deleted"):
        open_ct(out)
    write_volume(chest.ct.like(chest.ct.array[::-1]), ct)
    with pytest.raises(OtherCT, match="replaced"):
        open_ct(out)
    assert lungseg("where", out, "--ct", ct).code == 2
    assert lungseg("where", out, "--ct", moved).code == 0
    assert np.array_equal(open_ct(out.rename(tmp_path / "renamed")).array, chest.ct.array)


def test_shared_results_find_their_series_among_others(
    results, chest, dicom, write_dicom, tmp_path, monkeypatch
):
    monkeypatch.setenv("LUNGSEG_KEYS", str(tmp_path / "another computer"))
    with pytest.raises(MissingCT, match="this computer"):
        open_ct(results)
    write_dicom(chest.ct.like(chest.ct.array[::-1]), tmp_path / "scans" / "a")
    shutil.copytree(dicom, tmp_path / "scans" / "b")
    open_ct(results, tmp_path / "scans")
    assert read_source(results).dicom_series().files[0].parent.name == "b"


def test_dicom_is_not_exported_onto_another_scan_under_the_same_uids(chest, write_dicom, tmp_path):
    ct = chest.ct.crop(np.s_[60:68, :, :])
    source = describe_source(ct, folder := write_dicom(ct, tmp_path / "ct"))
    assert len(source.dicom_series().files) == 8
    for file in folder.iterdir():
        image = pydicom.dcmread(file)
        image.PixelData = image.pixel_array[::-1].tobytes()
        image.save_as(file)
    with pytest.raises(OtherCT, match="replaced"):
        source.dicom_series()


def test_a_ct_from_which_another_offset_was_taken_is_the_same(chest):
    source = describe_source(chest.ct.like(chest.ct.array - 24), None)
    assert source.is_same(chest.ct)
    assert not source.is_same(chest.ct.like(chest.ct.array + 60))


def test_an_export_keeps_a_copy_only_of_a_file_that_was_edited(lungseg, results, case, chest, tmp_path):
    export = "export", results, "--format", "nifti", "-o", (file := tmp_path / "s.nii.gz"), "--structures"
    lungseg(*export, "segments")
    lungseg(*export, "lobes")
    assert not (tmp_path / "superseded").exists()
    write_volume(case.lungs, file)
    edited = file.read_bytes()
    lungseg(*export, "lobes")
    assert [copy.read_bytes() for copy in tmp_path.glob("superseded/*/*")] == [edited]


def test_the_report_tells_of_mended_values_and_of_measures_that_cannot_be_given(
    lungseg, case, chest, tmp_path, monkeypatch
):
    measure = results_module.measure
    monkeypatch.setattr(
        results_module,
        "measure",
        lambda *given, **_: [replace(m, laa950_percent=None) for m in measure(*given)],
    )
    write_results(case, tmp_path, ct=replace(chest.ct, warnings=("Values were mended.",)))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (page.count("<td>n/a</td>"), "cannot give the measure" in page) == (25, True)
    assert "Values were mended." in page
    assert summarise(tmp_path).warnings[0] == "Values were mended."
    assert "Values were mended." in lungseg("export", tmp_path, "--format", "nifti", "-o", tmp_path / "x").err


def test_a_case_opens_after_slicer_has_cropped_its_bronchi(results, case):
    write_labels(case.bronchi.trimmed(), results / "bronchi.seg.nrrd", "bronchi")
    np.testing.assert_array_equal(read_case(results).segments.array, case.segments.array)


def test_no_output_replaces_the_ct(lungseg, case, chest, tmp_path):
    write_volume(chest.ct, ct := tmp_path / "segments.nii.gz")
    write_results(case, tmp_path / "out", ct=chest.ct, source=ct)
    before, point = ct.read_bytes(), ",".join(map(str, case.tree.branches[-1].middle_ras))
    for arguments in (
        ["export", tmp_path / "out", "--format", "nifti", "-o", ct],
        ["export", tmp_path / "out", "--format", "nifti", "-o", tmp_path],
        ["territory", tmp_path / "out", "--point", point, "-o", ct],
        ["lungs", ct, "-o", tmp_path / "out" / ".." / ct.name],
    ):
        assert "would replace the CT" in lungseg(*arguments).err
    assert ct.read_bytes() == before


def test_interpolated_slices_stay_in_the_cases_warnings(lungseg, chest, write_dicom, tmp_path):
    write_volume(chest.lobes, lobes := tmp_path / "lobes.nrrd")
    write_volume(chest.airways, airways := tmp_path / "airways.nrrd")
    series = write_dicom(chest.ct, tmp_path / "ct", skip=[40])
    assert lungseg("segments", series, "--lobes", lobes, "--airways", airways, "-o", tmp_path).code == 0
    assert sum("interpolated 1 of them" in line for line in read_case(tmp_path).warnings) == 1
    assert open_ct(tmp_path).grid.matches(chest.ct.grid)
