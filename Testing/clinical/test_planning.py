import json
from copy import copy
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lungseg.bronchi.corrections import Swap
from lungseg.bronchi.lesion import Lesion
from lungseg.bronchi.planning import Plans, plan_resection
from lungseg.bronchi.planning.operations import operation_name, usual_operation
from lungseg.bronchi.routes import find_routes
from lungseg.bronchi.vasculature import Vasculature
from lungseg.errors import InputError
from lungseg.imaging import anatomy
from lungseg.imaging.io import write_volume
from lungseg.imaging.masks import read_labels
from lungseg.imaging.volume import Grid, Volume
from lungseg.trees.supply import course
from lungseg.trees.tree import Tree


def slabs(placement=None, labels=range(1, 19)):
    """Segment n fills x from 40 (n - 1) to 40 n, so that every distance is known."""
    array = np.tile(np.repeat(np.array(labels, np.uint8), 20), (20, 30, 1))
    matrix = np.array([[0, 0, 2, 1], [0, 2, 0, -29], [3, 0, 0, -28.5], [0, 0, 0, 1]])
    segments = Volume(array, Grid(array.shape, matrix if placement is None else placement @ matrix))
    found = SimpleNamespace(status="found", confidence=1.0, runner_up=None, stems=())
    trachea = Tree.from_parents([-1], [np.array([[0.0, 0, 900], [0, 0, 800]])], [8])
    return SimpleNamespace(
        segments=segments,
        masks=lambda: {"segments": segments},
        naming=SimpleNamespace(
            segments=dict.fromkeys(anatomy.SEGMENTS, found), labels=np.array([100]), variants=[]
        ),
        reviewed=frozenset(anatomy.LOBES),
        tree=trachea,
        vessels=None,
        fissures={},
        doubts=[],
    )


def plan_at(x, diameter=10, case=None, **options):
    return plan_resection(case or slabs(), Lesion.ball((x, 0, 0), diameter), **options)


@pytest.mark.parametrize(
    ("x", "diameter", "margin", "name", "achieved"),
    [
        (20, 10, None, "RS1", 15),
        (30, 10, None, "RS1 + RS2", 45),
        (30, 10, 4, "RS1", 5),
        (38, 10, 0, "RS1 + RS2", 37),
        (60, 10, 20, "RUL", None),
        (42, 30, None, "RS1 + RS2", 23),
    ],
)
def test_the_smallest_set_that_gives_the_margin(x, diameter, margin, name, achieved):
    plan = plan_at(x, diameter, margin_mm=margin)
    assert plan.target_mm == (min(20, diameter) if margin is None else margin)
    assert (plan.chosen.name, plan.chosen.margin_mm) == (name, pytest.approx(achieved, abs=0.4))
    assert plan.options[-1].name == "RUL"


@pytest.mark.parametrize("seed", range(5))
def test_the_margin_is_the_same_however_the_patient_lies(seed):
    rng = np.random.default_rng(seed)
    placement = np.eye(4)
    placement[:3] = np.column_stack(
        [Rotation.random(rng=rng).as_matrix() * rng.choice([-1, 1]), rng.normal(0, 99, 3)]
    )
    x = rng.uniform(8, 22)
    plan = plan_resection(slabs(placement), Lesion.ball((placement @ (x, 0, 0, 1))[:3], 12))
    assert plan.chosen.margin_mm == pytest.approx(34 - x, abs=0.4)
    assert np.linalg.norm(np.subtract(*plan.chosen.line_ras)) == pytest.approx(plan.chosen.margin_mm)


def test_a_fissure_is_no_cut_edge_but_is_mentioned():
    plan = plan_at(110.5)
    assert plan.chosen.name == "RS3"
    assert "right middle lobe (RS4) is incomplete, the margin there is 4 mm" in plan.warnings[0]
    assert plan_at(110.5, across_fissures=True).chosen.name == "RS3 + RML"


def test_a_lesion_that_crosses_a_fissure_takes_from_both_lobes():
    assert plan_at(119).chosen.operation == "Right middle lobectomy with S3 segmentectomy"
    grazing = plan_at(115.7)
    assert grazing.chosen.name == "RS3"
    assert "check whether it crosses" in grazing.warnings[0]


def test_doubts_about_the_names_that_a_plan_rests_on():
    case = slabs()
    case.reviewed = frozenset()
    for label, other in ((1, 3), (3, 2), (9, 8)):
        case.naming.segments[label] = SimpleNamespace(
            status="found", confidence=0.4, runner_up=other, stems=()
        )
    case.naming.segments[2] = SimpleNamespace(status="estimated", confidence=0.0, runner_up=None, stems=())
    first, second, third = plan_at(15, case=case).warnings[:3]
    assert first.startswith("RB1 may be misnamed (confidence 40%); if it is RB3")
    assert "No bronchus was found for RS2" in second
    assert "right upper lobe have not been reviewed" in third
    assert not any("misnamed" in line for line in plan_at(15, case=case, remove=["RUL"]).warnings)
    assert "would change the plan to RS1 + RS2" in plan_at(22).warnings[0]


@pytest.mark.parametrize(
    ("needed", "operation"),
    [
        ({6, 8, 9, 10}, "Right lower lobectomy"),
        ({8, 9, 10}, "Right basal segmentectomy (S7 + S8 + S9 + S10)"),
        ({8, 10}, "Right basal segmentectomy (S7 + S8 + S9 + S10)"),
        ({9, 10}, "Right S9 + S10 segmentectomy"),
        ({13}, "Left lingulectomy (S4 + S5)"),
        ({1, 2, 3, 4}, "Right upper and middle bilobectomy"),
        (set(range(11, 19)), "Left pneumonectomy"),
    ],
)
def test_only_operations_that_surgeons_do_are_proposed(needed, operation):
    volumes_ml = dict.fromkeys(anatomy.SEGMENTS, 200.0)
    assert (
        operation_name(usual_operation(needed, "segments", volumes_ml), "segments", volumes_ml) == operation
    )


def test_a_mass_gets_a_lobectomy_and_no_wedge():
    plan = plan_at(20, 34, margin_mm=2)
    assert (plan.chosen.name, plan.options[0].name) == ("RUL", "RS1")
    assert "larger than 30" in plan.reason
    assert "larger than 30" in plan.wedge.objection


def test_the_margin_alone_does_not_cost_a_second_lobe():
    plan = plan_at(562, 50, margin_mm=100)
    assert plan.chosen.operation == "Left lower lobectomy with lingulectomy (S4 + S5)"
    assert not plan.meets_target(plan.chosen)
    assert "whole lung" in plan_at(566, 24, remove=["LUL,LLL"]).warnings[0]


def test_a_wedge_reaches_from_the_pleura_past_the_margin():
    plan = plan_resection(slabs(), Lesion.ball((60, 18, 0), 8), remove=["Wedge"], fev1=2)
    assert plan.chosen.operation == "Right upper lobe wedge resection"
    assert (plan.wedge.depth_mm, plan.wedge.staple_depth_mm) == pytest.approx((8, 24), abs=1.5)
    assert plan.wedge.needs_marking
    inside = plan.masks()["resection"].at([[60, 28, 0], [60, 7.5, 0], [71, 18, 0], [60, 2, 0], [60, 34, 0]])
    assert inside.tolist() == [True, True, True, False, False]
    assert (plan.chosen.left_by_count, plan.cuts) == (1, ())
    assert "deep" in plan_at(60, 8).wedge.objection


def vessels_of(*rows):
    """Each row is a branch: its parent, kind, label, the segment that it parts, its end and its radius."""
    rows = [(-1, 0, 0, 0, (0, 0, 0), 0), *rows]
    lines = [np.linspace(rows[max(row[0], 0)][4], row[4], 12) for row in rows]
    parents, kinds, labels, parted, _, radii = zip(*rows, strict=True)
    confidence = np.where(np.array(radii) == 1.5, 0.4, 0.9)
    return Vasculature(
        Tree.from_parents(parents, lines, radii), *map(np.array, (kinds, labels, parted)), confidence
    )


def test_what_is_divided_and_what_is_kept():
    case = slabs()
    case.vessels = vessels_of(
        (0, 1, 100, 0, (60, -60, 0), 10),
        (1, 1, 1, 0, (20, -30, 0), 3),  # the apical artery, which gives a recurrent A2
        (2, 1, 1, 0, (20, -10, 0), 2),
        (2, 1, 2, 0, (60, 0, 170), 2),
        (1, 1, 2, 0, (60, -20, 0), 1.5),
        (1, 1, 6, 0, (220, 0, 0), 3),
        (0, 2, 100, 0, (50, -60, 9), 7),
        (7, 2, 111, 0, (45, -40, 9), 5),
        (8, 2, 2, 1, (40, 20, 9), 2),
        (8, 2, 1, 0, (10, -10, 9), 2),
        (7, 2, 4, 0, (140, 0, 9), 3),
    )
    plan = plan_resection(case, Lesion.ball((15, 15, 0), 8))
    artery, vein = plan.cuts
    assert (artery.name, artery.diameter_mm, artery.free_length_mm) == ("RA1", 4, pytest.approx(17))
    assert (artery.point_ras, artery.stem_serves) == (pytest.approx((20, -22, 0)), ("RS2",))
    assert (vein.name, vein.branch, [v.name for v in plan.kept_veins]) == ("RV1", 10, ["RV2a"])
    assert any("RA1 (1), RV1 (2) also serves RS2:" in line for line in plan.warnings)

    assert "would cut PA" in plan_resection(case, Lesion.ball((20, -22, 0), 8)).wedge.objection

    lobe = plan_resection(case, plan.lesion, remove=["RUL"])
    assert [(cut.name, cut.branch) for cut in lobe.cuts] == [("RA1+2", 2), ("RA2", 5), ("RV1+2", 8)]
    assert any(line.startswith("Trace 2 on the CT") for line in lobe.warnings)
    # A main vessel stays even where nothing else was found to leave it.
    case.vessels.labels[[6, 11]] = 2
    assert not {1, 7} & {cut.branch for cut in plan_resection(case, plan.lesion, remove=["RUL"]).cuts}


def test_the_other_lung_never_counts():
    assert plan_at(392, across_fissures=True).chosen.name == "RS10"


def test_a_tumour_that_the_lung_mask_left_out_is_still_located():
    case = slabs()
    case.segments.array[6:14, 9:21, 4:16] = 0
    plan = plan_at(20, 20, case)
    assert (plan.location, plan.chosen.name) == ({1: 1}, "RS1 + RS2")


def test_function_is_counted_in_nineteen_segments():
    plan = plan_at(420, fev1=1.9)
    assert (plan.chosen.name, plan.chosen.left_by_count) == ("LS1+2", pytest.approx(17 / 19))
    assert plan.chosen.left_by_volume == pytest.approx(17 / 18)
    assert dict(plan.summary())["ppo FEV1"].startswith("1.79 by volume, 1.70 by segment count")
    assert plan.options[-1].left_by_count == pytest.approx(14 / 19)
    assert plan_at(20, remove=["RUL"], blocked=["rs1, RS 2"]).chosen.left_by_count == pytest.approx(16 / 17)
    after_lobectomy = slabs(labels=[*range(1, 15), 0, 0, 0, 0])
    assert plan_at(20, case=after_lobectomy).chosen.left_by_count == pytest.approx(14 / 15)


def test_the_surgeons_own_choice_is_weighed():
    short = plan_at(30, remove=["RS1"])
    assert not short.meets_target(short.chosen)
    assert "does not give the margin" in short.warnings[0]
    assert "passes through the lesion" in plan_at(38, remove=["RS1"]).warnings[0]
    assert plan_at(420, remove=["LS1+2 + LS3"]).chosen.labels == (11, 12)
    with pytest.raises(InputError, match="not in LS3"):
        plan_at(100, remove=["LS3"])
    with pytest.raises(InputError, match="LS3 is in the other lung"):
        plan_at(100, remove=["RS3,LS3"])
    with pytest.raises(InputError, match="no S1"):
        plan_at(20, remove=["S1"])


def test_a_masks_diameter_is_its_longest_part():
    array = np.zeros((9, 30, 60), np.uint8)
    array[2:4, 2:5, 2:42] = array[6, 20, 50] = 255
    lesion = Lesion.from_mask(Volume.from_ijk(array, np.diag([0.5, 0.5, 1, 1])))
    assert (lesion.parts, lesion.diameter_mm) == (2, pytest.approx(20, abs=0.1))


def test_subsegments_spare_lung(case, chest, monkeypatch):
    # The veins cannot be named on a case that has the subsegments of only one lobe.
    monkeypatch.delattr(type(case), "masks")
    lesion = Lesion.from_mask(chest.nodule)
    whole, finer = (plan_resection(case, lesion, margin_mm=20, subsegments=flag) for flag in (False, True))
    assert finer.chosen.margin_mm >= 20
    assert finer.chosen.removed_ml < whole.chosen.removed_ml
    assert finer.chosen.left_by_count > whole.chosen.left_by_count
    shapes = finer.masks()
    assert shapes["margin"].at(lesion.centre_ras + np.array([[25, 0, 0], [30, 0, 0]])).tolist() == [
        True,
        False,
    ]
    assert shapes["resection"].at(lesion.centre_ras)


def test_the_command_keeps_a_plan_for_each_lesion(lungseg, results, chest, case, tmp_path, monkeypatch):
    monkeypatch.setattr("lungseg.export.report.plan_figures", lambda *_: [])

    def stored():
        data = json.loads((results / "plan.json").read_text())
        return {plan["name"]: plan for plan in (*data["others"], data)}

    point = ",".join(map(str, Lesion.from_mask(chest.nodule).centre_ras))
    first = lungseg("plan", results, "--point", point, "--fev1", 2, "--margin", 5)
    assert first.code == 0
    assert all(text in first.out for text in ("RS2 posterior (100%)", "solid", "RB2 bronchus"))
    resection = read_labels(results / "resection.seg.nrrd", "segments")
    assert np.array_equal(resection.array, case.segments.array * (case.segments.array == 2))

    (results / "source.json").unlink()
    write_volume(Lesion.ball((-70, -40, -100), 12).mask, tmp_path / "lesion.nii.gz")
    assert lungseg("plan", results, "--lesion", tmp_path / "lesion.nii.gz", "--name", "<left>").code == 0
    assert [plan["chosen"]["name"][0] for plan in stored().values()] == ["R", "L"]
    page = (results / "report.html").read_text(encoding="utf-8")
    assert page.count("Resection plan") == 1
    assert all(text in page for text in ("&lt;left&gt;", "Right S2 segmentectomy", "LAA-950"))
    assert "--name" in lungseg("plan", results, "--remove", "RUL").err
    assert lungseg("plan", results, "--name", 1, "--remove", "RUL").code == 0
    assert (stored()["Lesion 1"]["chosen"]["name"], stored()["Lesion 1"]["fev1"]["before"]) == ("RUL", 2)
    assert lungseg("plan", results, "--delete", "lesion 1").code == 0
    assert list(stored()) == ["<left>"]


def test_kept_plans_follow_a_correction_and_say_so(case, chest):
    plan = plan_resection(case, Lesion.from_mask(chest.nodule), margin_mm=5, remove=["RS2"])
    plans = Plans().with_plan(plan).with_plan(plan)
    assert [kept.name for kept in plans] == ["Lesion 1"]
    assert not Plans.from_json(json.loads(json.dumps(plans.to_json())), case).notices
    swapped = plans.on(case.corrected(Swap(1, 2)))
    assert "removes RS1, no longer RS2" in swapped.notices[-1]
    assert swapped.on(case)["1"].chosen.name == "RS2"
    lapsed = plans.on(SimpleNamespace(segments=None))
    assert (len(lapsed), len(lapsed.on(case))) == (0, 1)


def test_a_route_follows_the_tree_to_the_lesion(case):
    tip = max(
        case.tree.subtree(case.naming.segments[17].stems[0]), key=lambda n: case.tree.branches[n].generation
    )
    end = case.tree.branches[tip].points_ras[-1]
    route, *others = find_routes(case, Lesion.ball(end, 8), scope_mm=9)
    assert [fork.openings[0].name for fork in route.forks][:2] == ["LMB", "LLLB"]
    assert (route.name[:3], route.sign, route.gap_mm, len(others) <= 2) == ("LB9", "into", 0, True)
    assert route.narrowest_mm < 9
    assert route.scope_stop[1] < route.length_mm
    # From the head of the table, with the front at the top, the patient's left is on the left.
    assert route.forks[0].clock in (8, 9, 10)
    assert case.airways.at(route.fly_through.position_ras[:-10]).mean() > 0.95
    assert np.allclose((route.fly_through.forward * route.fly_through.up).sum(axis=1), 0, atol=1e-6)


def test_a_route_reaches_a_lesion_in_the_trachea(case):
    route = find_routes(case, Lesion.ball(case.tree.branches[0].middle_ras, 6))[0]
    assert (route.name, route.forks, route.gap_mm) == ("Trachea", (), 0)
    assert dict(route.summary())["Way"] == "Trachea"


def test_beyond_the_visible_airway_a_route_follows_the_artery(case):
    tip = case.tree.subtree(case.naming.segments[2].stems[0])[-1]
    end, onward = case.tree.branches[tip].points_ras[-1], course(case.tree, tip)
    lesion, blind = Lesion.ball(end + 22 * onward, 6), copy(case)
    seeing = copy(case)
    vars(blind)["vessels"] = None
    vars(seeing)["vessels"] = vessels_of(
        (0, 1, 100, 0, end - 6 * onward, 3), (1, 1, 2, 0, end + 20 * onward, 1)
    )
    vars(seeing)["segments"] = vars(blind)["segments"] = None
    route, without = find_routes(seeing, lesion)[0], find_routes(blind, lesion)[0]
    assert (route.inferred_along, route.sign, route.gap_mm) == ("RA2", "none", 0)
    assert 12 < route.inferred_mm < 25
    assert (without.inferred_mm, without.gap_mm > 8) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "either as"),
        (["--diameter", 9], "either as"),
        (["--point", "900,2,3"], "outside the scan"),
        (["--point", "1,5,2,5,3,5", "--diameter", 9], "three numbers"),
        (["--point", "900,0,0", "--diameter", 9], "outside the lungs"),
        (["--point", "-900,-900,-900", "--diameter", 9], "outside the lungs"),
        (["--point", "70,0,0", "--diameter", 0], "diameter"),
        (["--point", "70,0,0", "--diameter", 9, "--margin", "nan"], "margin"),
        (["--lesion", "lungs.seg.nrrd"], "lesion alone"),
    ],
)
def test_mistakes_get_one_sentence(lungseg, written, monkeypatch, arguments, cause):
    monkeypatch.chdir(written)
    outcome = lungseg("plan", written, *arguments)
    assert outcome.code == 2
    assert cause in outcome.err
