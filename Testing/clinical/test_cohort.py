import csv
import os
import shutil
import sys

import numpy as np
import pydicom
import pytest

from lungseg.bronchi.corrections import Swap
from lungseg.cohort import batch, worker
from lungseg.cohort.review import read_review_list
from lungseg.cohort.scans import find_scans
from lungseg.errors import InputError
from lungseg.export.results import write_results
from lungseg.export.source import open_ct
from lungseg.imaging import anatomy
from lungseg.imaging.volume import Volume


def table(folder):
    rows = csv.DictReader((folder / "cohort.csv").read_text(encoding="utf-8").splitlines())
    return {row["case"]: row for row in rows}


@pytest.fixture
def scans(tmp_path):
    folder = tmp_path / "scans"
    folder.mkdir()
    for name in ("a.nii.gz", "b.nrrd", "c.NII"):
        (folder / name).write_text(name)
    return folder


@pytest.fixture
def segmented(written, monkeypatch):
    """The jobs run so far. Each copies finished results, since the pipeline has its own tests."""
    jobs = []

    def run(job):
        jobs.append(job)
        shutil.copytree(written, job.folder, dirs_exist_ok=True)
        return ""

    monkeypatch.setattr(batch, "run_job", run)
    return jobs


def test_each_study_and_each_image_file_is_one_scan(write_dicom, scans):
    tiny = Volume.from_ijk(np.zeros((3, 4, 4), np.int16), np.eye(4))
    write_dicom(tiny, scans / "p1" / "2020" / "thin")
    shutil.copytree(scans / "p1" / "2020" / "thin", scans / "p1" / "2020" / "copy")
    write_dicom(tiny, scans / "p1" / "2021")
    for name in ("p1/notes.txt", "a.seg.nrrd", "._a.nii.gz", "out/cases/x.nii"):
        (scans / name).parent.mkdir(parents=True, exist_ok=True)
        (scans / name).write_text("stray")
    found = find_scans(scans, skip=scans / "out" / "cases")
    assert [scan.name for scan in found] == ["a", "b", "c", "p1_2020", "p1_2021"]


def test_an_interrupted_batch_resumes(scans, segmented, tmp_path, monkeypatch):
    run = batch.run_job

    def interrupted(job):
        if len(segmented) == 2:
            raise KeyboardInterrupt
        return run(job)

    with monkeypatch.context() as patch:
        patch.setattr(batch, "run_job", interrupted)
        with pytest.raises(KeyboardInterrupt):
            batch.run_batch(scans, tmp_path / "out")
    assert [row["status"] for row in table(tmp_path / "out").values()] == ["done", "done", "waiting"]
    moved = scans.rename(tmp_path / "moved")
    assert batch.run_batch(moved, tmp_path / "out").done == 3
    assert len(segmented) == 3

    (moved / "b.nrrd").write_text("another scan")
    (moved / "A.mha").write_text("the same name as a")
    batch.run_batch(moved, tmp_path / "out")
    assert [job.folder[-3:].strip("s/\\") for job in segmented[3:]] == ["A-2", "b"]
    with pytest.raises(InputError, match="begun with subsegments off"):
        batch.run_batch(moved, tmp_path / "out", subsegments=True)


def test_the_tables_follow_the_review(scans, segmented, case, chest, tmp_path):
    out = tmp_path / "out"
    batch.run_batch(scans, out)
    reviewed = case.corrected(Swap(1, 2))
    for lobe in anatomy.LOBES:
        reviewed = reviewed.with_review(lobe, True)
    write_results(reviewed, out / "cases" / "a", ct=chest.ct)
    volumes = out / "cases" / "c" / "volumes.csv"
    volumes.write_text(volumes.read_text().replace("found", "estimated", 2))
    batch.run_batch(scans, out)
    rows = table(out)
    assert len(segmented) == 3
    assert float(rows["a"]["RS1_volume_ml"]) == pytest.approx(reviewed.volumes_ml[1], abs=0.01)
    assert float(rows["b"]["LS1_2_volume_ml"]) == pytest.approx(case.volumes_ml[11], abs=0.01)
    assert (rows["a"]["corrections"], rows["a"]["reviewed_lobes"]) == ("1", "5")
    items = read_review_list(out)
    assert [item.folder for item in items] == [out / "cases" / "c", out / "cases" / "b"]
    assert items[0].reason.startswith("Check RS1, RS2")


def test_a_review_list_saved_by_a_spreadsheet(tmp_path):
    text = "sep=;\r\nCase; Folder ;Reason\r\n;;\r\n7;cases\\007;Check RS1, RS2.\r\n"
    (tmp_path / "mine.csv").write_text(text, encoding="utf-8-sig")
    (item,) = read_review_list(tmp_path / "mine.csv")
    assert (item.case, item.folder, item.reason) == ("007", tmp_path / "cases" / "007", "Check RS1, RS2.")


@pytest.mark.skipif(sys.platform == "win32", reason="uses a signal")
def test_a_crash_ends_only_its_scan(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "memory runs out" in worker.run_job(worker.Job("ct.nii", (), str(tmp_path), {}, "cpu", False))


def test_real_work_on_a_scheduler_with_a_bad_scan(lungseg, dicom, chest, tmp_path):
    distributed = pytest.importorskip("distributed")
    shutil.copytree(dicom, tmp_path / "scans" / "good é")
    (tmp_path / "scans" / "bad.nii.gz").write_text("not an image")
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(processes=False, protocol="tcp", host="127.0.0.1", **options) as cluster:
        outcome = lungseg(
            "batch", tmp_path / "scans", "-o", tmp_path, "--scheduler", cluster.scheduler_address
        )
    assert outcome.code == 0
    assert outcome.out.startswith("1 done, 1 failed")
    assert "good" not in outcome.err
    rows = table(tmp_path)
    assert "damaged" in rows["bad"]["message"]
    right_ml = np.count_nonzero(chest.lungs.array == anatomy.RIGHT) * chest.lungs.grid.voxel_ml
    assert float(rows["good é"]["Right_lung_volume_ml"]) == pytest.approx(right_ml, rel=0.05)
    assert open_ct(read_review_list(tmp_path)[0].folder).array.size == chest.ct.array.size


def test_one_flat_folder_is_read_once_and_each_scan_gets_its_own_files(write_dicom, tmp_path, monkeypatch):
    for number in range(4):
        folder = write_dicom(Volume.from_ijk(np.full((3, 4, 4), number, np.int16), np.eye(4)), tmp_path / "a")
        (tmp_path / "flat").mkdir(exist_ok=True)
        for file in list(folder.iterdir()):
            file.rename(tmp_path / "flat" / f"{file.name}-{number}")
    read, dcmread, found = [], pydicom.dcmread, []
    monkeypatch.setattr(pydicom, "dcmread", lambda file, **more: read.append(file) or dcmread(file, **more))
    monkeypatch.setattr(batch, "run_job", lambda job: found.append(worker._best_series(job)) or "stopped")
    assert batch.run_batch(tmp_path / "flat", tmp_path / "out").failed == 4
    assert len(read) == 2 * 12
    assert sorted(series.read().array.max() for series in found) == [0, 1, 2, 3]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can make these names")
def test_awkward_names_and_a_lost_link_spoil_no_other_scan(scans, segmented, tmp_path):
    for name in (b"CON.nii", b"aux.1.nrrd", b"\xe9.nii", b"\xe8.nii"):
        (scans / os.fsdecode(name)).write_text("a scan")
    (scans / "lost.nii").symlink_to(tmp_path / "nowhere")
    batch.run_batch(scans, tmp_path / "out")
    assert set(table(tmp_path / "out")) == {"a", "b", "c", "_CON", "_aux.1", "_", "_-2", "lost"}


def test_a_cohort_takes_a_lobe_model_of_ones_own(scans, segmented, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="no model file"):
        batch.run_batch(scans, "out", models={"lobes": "own.safetensors"})
    (tmp_path / "own.safetensors").touch()
    batch.run_batch(scans, "out", models={"lobes": "own.safetensors"})
    assert segmented[0].models["lobes"] == str(tmp_path / "own.safetensors")
