"""Whatever the order of commands, a results folder agrees with itself and loses nothing that a person did."""

import csv
import json
import shutil
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

import nrrd
import numpy as np
import pytest

from lungseg.bronchi.case import build_case
from lungseg.bronchi.case_file import read_case
from lungseg.bronchi.corrections import Swap, write_corrections
from lungseg.bronchi.lesion import Lesion
from lungseg.bronchi.planning import plan_resection
from lungseg.chest.phantom import make_phantom
from lungseg.export import report
from lungseg.export.rerun import write_rerun
from lungseg.export.results import write_plan, write_results
from lungseg.files.checksums import not_as_written
from lungseg.imaging.anatomy import LOBES, SEGMENTS
from lungseg.imaging.io import read_volume, write_volume
from lungseg.imaging.masks import read_labels
from lungseg.imaging.resample import upright
from lungseg.imaging.volume import Volume

VERSION_1 = Path(__file__).parents[1] / "stored" / "version-1" / "cohort" / "cases" / "chest"
LOBE_OF = np.array([0, *(segment.lobe for segment in SEGMENTS.values())])
SIDE_OF = np.array([0, *(lobe.side for lobe in LOBES.values())])


@pytest.fixture(autouse=True)
def _no_pictures(monkeypatch):
    for name in ("lung_surfaces", "airway_surfaces", "overview_sections", "plan_figures"):
        monkeypatch.setattr(report, name, lambda *_: [])


@dataclass
class Small:
    ct: Volume
    case: object
    command: tuple


@pytest.fixture(scope="module")
def small(chest, tmp_path_factory):
    folder, volumes = tmp_path_factory.mktemp("small"), {}
    for name in ("ct", "lobes", "airways"):
        volumes[name] = upright(getattr(chest, name), 2.6)
        write_volume(volumes[name], folder / f"{name}.nrrd")
    command = (
        "segments",
        "--no-vessels",
        folder / "ct.nrrd",
        *(f"--{name}={folder / name}.nrrd" for name in ("lobes", "airways")),
    )
    case = build_case(volumes["airways"], volumes["lobes"], models={"lobes": "supplied"})
    return Small(volumes["ct"], case, command)


@pytest.fixture
def folder(small, tmp_path):
    write_results(small.case, tmp_path / "out", ct=small.ct, source=small.command[1])
    return tmp_path / "out"


def repaint(file, old, new, share=0.3):
    """As a script would, which keeps the header. Returns the voxels that it changed."""
    array, header = nrrd.read(str(file), index_order="C")
    own = np.argwhere(array == old)
    voxels = tuple(own[: int(share * len(own))].T)
    array[voxels] = new
    nrrd.write(str(file), array, header, index_order="C", compression_level=1)
    return voxels


def point_in(case, label):
    inside = np.argwhere(case.segments.array == label)
    return case.grid.to_ras(inside[np.linalg.norm(inside - inside.mean(axis=0), axis=1).argmin()])


def assert_nested(case):
    assert np.array_equal(LOBE_OF[case.segments.array], case.lobes.array)
    assert np.array_equal(SIDE_OF[case.lobes.array], case.lungs.array)


def assert_files_agree(folder):
    case = read_case(folder)
    assert not not_as_written(
        folder, [file.name for file in folder.glob("[!.]*.*") if file.stem != "checksums"]
    )
    for kind, mask in case.masks().items():
        assert np.array_equal(read_labels(folder / f"{kind}.seg.nrrd", kind).array, mask.array)
    rows = csv.DictReader((folder / "volumes.csv").read_text(encoding="utf-8").splitlines())
    assert [float(row["volume_ml"]) for row in rows] == pytest.approx(
        list(case.volumes_ml.values()), abs=0.01
    )
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert (f"{len(case.corrections)} correction" in page) == bool(case.corrections)
    assert ("Resection plan" in page) == (folder / "plan.json").exists()
    if (folder / "plan.json").exists():
        chosen = json.loads((folder / "plan.json").read_bytes())["chosen"]
        resection = read_labels(folder / "resection.seg.nrrd", "segments").array
        assert np.array_equal(resection, case.segments.array * np.isin(case.segments.array, chosen["labels"]))
        assert f"{chosen['name']}: {chosen['removed_ml']:.0f} mL" in page


def test_a_rerun_applies_corrections_reviews_and_the_plan_again(lungseg, small, folder, tmp_path):
    case = small.case.corrected(Swap(1, 2, by="AB")).with_review(1, True, by="CD").with_review(4, True)
    lesion = Lesion.ball(point_in(case, 1), 8)
    case = case.with_mask("lesion", lesion.mask).with_resected([15])
    write_plan(plan_resection(case, lesion, fev1=2.0, margin_mm=1), case, folder, ct=small.ct)
    assert lungseg(*small.command, "-o", folder).code == 0
    again, plan = read_case(folder), json.loads((folder / "plan.json").read_bytes())
    assert (again.corrections, again.reviewed, again.reviewers) == (case.corrections, {1, 4}, {1: "CD"})
    assert (again.resected, list(again.carried)) == ({15}, ["lesion"])
    assert (plan["chosen"]["name"], plan["fev1"]["before"], plan["target_margin_mm"]) == ("RS1", 2, 1)
    assert "reviewed by CD; 1 correction by AB" in (folder / "report.html").read_text(encoding="utf-8")
    assert not (folder / "superseded").exists()

    write_corrections(tmp_path / "none.json", [])
    outcome = lungseg(*small.command, "-o", folder, "--corrections", tmp_path / "none.json")
    assert "leave out 1" in outcome.err
    assert "removes RS2, no longer RS1" in outcome.err
    assert read_case(folder).reviewed == {4}
    assert read_case(next(folder.glob("superseded/*"))).corrections == case.corrections
    assert_files_agree(folder)


def test_a_review_does_not_vouch_for_other_names(small, folder):
    write_results(small.case.with_review(1, True).with_review(2, True), folder, ct=small.ct)
    named_otherwise = small.case.corrected(Swap(1, 2))
    rerun = replace(named_otherwise, automatic=named_otherwise.naming.names, corrections=())
    assert write_rerun(rerun, folder, ct=small.ct).reviewed == {2}


@pytest.mark.parametrize(
    ("kind", "old", "new", "corrected", "painted"),
    [("lobes", 2, 1, {1, 2}, set()), ("lobes", 5, 0, {5}, set()), ("segments", 2, 3, set(), {1})],
)
def test_a_repainted_mask_is_taken_in_and_outlasts_a_rerun(
    lungseg, small, folder, tmp_path, kind, old, new, corrected, painted
):
    voxels = repaint(file := folder / f"{kind}.seg.nrrd", old, new)
    edited, case = file.read_bytes(), read_case(folder)
    assert_nested(case)
    assert (case.corrected_lobes.keys(), case.painted_lobes.keys()) == (corrected, painted)
    assert np.array_equal(case.segments.array == 12, small.case.segments.array == 12)
    lungseg("export", folder, "--format", "nifti", "-o", tmp_path / "s.nii")
    assert np.array_equal(read_volume(tmp_path / "s.nii").array, case.segments.array)
    for _ in range(2):
        write_rerun(small.case, folder, ct=small.ct)
        assert (read_labels(file, kind).array[voxels] == new).all()
    assert [copy.read_bytes() for copy in folder.glob(f"superseded/*/{file.name}")] == [edited]
    assert_files_agree(folder)


def test_the_lobes_follow_repainted_lungs_and_paint_that_cannot_be_used_is_told(folder):
    erased = repaint(folder / "lungs.seg.nrrd", 2, 0, 0.1)
    assert_nested(case := read_case(folder))
    assert not case.lobes.array[erased].any()
    repaint(folder / "segments.seg.nrrd", 4, 3)
    repaint(folder / "bronchi.seg.nrrd", 1, 2)
    assert_nested(case := read_case(folder))
    assert [line.split()[6] for line in case.warnings if "not used" in line] == [
        "bronchi.seg.nrrd",
        "segments.seg.nrrd",
    ]


def test_other_lobes_that_the_user_brings_take_the_place_of_corrected_ones(small, folder):
    repaint(folder / "lobes.seg.nrrd", 2, 1)
    lobes = small.case.lobes.like(np.where(small.case.lobes.array == 2, 3, small.case.lobes.array))
    other = build_case(small.case.airways, lobes, models={"lobes": "supplied"})
    assert np.array_equal(write_rerun(other, folder, ct=small.ct).lobes.array, lobes.array)
    assert read_case(next(folder.glob("superseded/*"))).corrected_lobes.keys() == {1, 2}


def test_another_patient_is_refused_with_or_without_a_ct(lungseg, folder, tmp_path):
    other = make_phantom(seed=4, spacing_mm=2.4)
    for name in ("ct", "airways"):
        write_volume(getattr(other, name), tmp_path / f"{name}.nrrd")
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    for command in (("segments", tmp_path / "ct.nrrd"), ("bronchi", tmp_path / "airways.nrrd")):
        outcome = lungseg(*command, "-o", folder)
        assert (outcome.code, "another scan" in outcome.err) == (2, True)
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


def test_corrections_are_not_applied_to_a_scan_whose_header_was_changed(small, folder):
    write_results(small.case.corrected(Swap(1, 2)), folder, ct=small.ct)
    shifted = small.ct.grid.ijk_to_ras + np.outer([30, 0, 0, 0], [0, 0, 0, 1])
    assert not write_rerun(small.case, folder, ct=Volume.from_ijk(small.ct.array, shifted)).corrections
    assert read_case(next(folder.glob("superseded/*"))).corrections


def test_a_plan_of_version_1_is_made_again(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "out")
    write_results(read_case(folder), folder)
    old, new = (json.loads((place / "plan.json").read_bytes()) for place in (VERSION_1, folder))
    assert all(new[key] == old[key] for key in ("blocked", "target_margin_mm", "kind"))
    assert (new["chosen"]["name"], new["fev1"]) == (old["chosen"]["name"], pytest.approx(old["fev1"]))
    assert not any("/scans" in file.read_text() for file in folder.rglob("source.json"))


def test_a_new_plan_keeps_a_copy_only_of_an_edited_plan(small, folder):
    plan = plan_resection(small.case, Lesion.ball(point_in(small.case, 3), 8))
    for _ in range(2):
        write_plan(plan, small.case, folder)
    assert not (folder / "superseded").exists()
    repaint(file := folder / "resection.seg.nrrd", 3, 0)
    edited = file.read_bytes()
    write_plan(plan, small.case, folder)
    assert [copy.read_bytes() for copy in folder.glob("superseded/*/*")] == [edited]


def test_painted_borders_of_version_1_are_known_by_their_warning(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "out")
    data = json.loads((folder / "case.json").read_bytes())
    data["scan_warnings"].append(remark := "Borders were edited by hand in RML, LLL.")
    (folder / "case.json").write_text(json.dumps(data))
    case = read_case(folder)
    assert (case.painted_lobes.keys(), case.warnings.count(remark)) == ({2, 5}, 1)
    repaint(folder / "lobes.seg.nrrd", 1, 2)
    assert_nested(case := read_case(folder))
    assert (case.corrected_lobes.keys(), case.painted_lobes.keys()) == ({1, 2}, {2, 5})


class Killed(BaseException):
    pass


@dataclass
class Done:
    """What people have done, and the folder must hold."""

    corrections: tuple = ()
    reviewed: set = field(default_factory=set)
    lobes: np.ndarray | None = None
    painted: dict = field(default_factory=dict)
    fev1: float | None = None


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_commands_loses_nothing(lungseg, small, folder, monkeypatch, seed):
    random, done, files = np.random.default_rng(seed), Done(lobes=small.case.lobes.array), []

    def segment():
        write_rerun(small.case, folder, ct=small.ct)

    def correct():
        label, other = [(1, 2), (4, 5), (8, 9), (13, 14)][random.integers(4)]
        lobe = int(random.integers(1, 6))
        case = read_case(folder).corrected(Swap(label, other)).with_review(lobe, True)
        try:
            write_results(case, folder, ct=small.ct)
        finally:
            # One that was killed counts wholly or not at all.
            if not is_killing or len(peek()["corrections"]) > len(done.corrections):
                done.corrections = case.corrections
                done.reviewed = done.reviewed - {SEGMENTS[label].lobe} | {lobe}

    def move_fissure():
        read_case(folder)
        repaint(file := folder / "lobes.seg.nrrd", *random.permutation([1, 2, 3])[:2], share=0.1)
        done.lobes = read_labels(file, "lobes").array
        files.append(file.read_bytes())

    def paint():
        read_case(folder)
        voxels = repaint(file := folder / "segments.seg.nrrd", 17, 18, share=0.2)
        done.painted[len(files)] = voxels
        files.append(file.read_bytes())

    def plan():
        point, fev1 = ",".join(map(str, point_in(small.case, 3))), float(random.integers(10, 99))
        try:
            assert lungseg("plan", folder, "--point", point, "--diameter", 9, "--fev1", fev1).code == 0
        finally:
            if not is_killing or planned_fev1() == fev1:
                done.fev1 = fev1

    def peek():
        """At a copy, so that the next command finds the folder as the kill left it."""
        shutil.rmtree(copy := folder.with_name("copy"), ignore_errors=True)
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace_file)
            case = read_case(shutil.copytree(folder, copy))
        return {"corrections": case.corrections, "case": case, "folder": copy}

    def planned_fev1():
        file = peek()["folder"] / "plan.json"
        return json.loads(file.read_bytes())["fev1"]["before"] if file.exists() else None

    def killed(action):
        moves, last = count(), random.integers(1, 9)

        def dying(source, target):
            if source != target and target.parent == folder and next(moves) >= last - 1:
                raise Killed
            return replace_file(source, target)

        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(Path, "replace", dying)
            action()

    replace_file, writers = Path.replace, [segment, correct, plan]
    for action in random.permutation([*writers, *writers, move_fissure, paint, move_fissure]):
        is_killing = action in writers and random.random() < 0.5
        killed(action) if is_killing else action()
        seen = peek()
        assert_nested(case := seen["case"])
        assert (case.corrections, case.reviewed) == (done.corrections, done.reviewed)
        assert np.array_equal(case.lobes.array, done.lobes)
        assert all((case.segments.array[voxels] == 18).all() for voxels in done.painted.values())
        if action in writers:
            assert_files_agree(seen["folder"])
            assert planned_fev1() == done.fev1
    # The last state of each file that was painted is still there, byte for byte.
    segment()
    assert files[-1] in [file.read_bytes() for file in folder.glob("superseded/*/*.nrrd")]
