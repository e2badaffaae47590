"""The surgeon's tutorial, run on the phantom, and what it leaves: the viewer, the sheet and the plan's masks."""

import re
import shlex
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import numpy as np
import pydicom
import pytest

from lungseg.bronchi.lesion import Lesion
from lungseg.bronchi.routes import find_routes
from lungseg.cli.main import main
from lungseg.export.fork_views import fork_view
from lungseg.export.theatre.meshes import smooth_surface, tubes

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorials" / "surgeon.md"


def tool(name, *arguments):
    program = shutil.which(name) or pytest.skip(f"needs {name}")
    done = subprocess.run([program, *arguments], capture_output=True, encoding="utf-8", errors="replace")
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def day(written, chest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("day")
    shutil.copytree(written, folder / "results")
    point = ",".join(map(str, Lesion.from_mask(chest.nodule).centre_ras))
    commands = re.findall(r"^lungseg (.*)", TUTORIAL.read_text(encoding="utf-8"), re.MULTILINE)
    assert len(commands) == 5
    with chdir(folder):
        for command in commands:
            with pytest.raises(SystemExit) as stop:
                main(shlex.split(command.replace("62,-20,-140", f"{point} --margin 5")))
            assert not stop.value.code
    return folder


def test_only_the_dicom_form_of_the_sheet_names_the_patient(day, dicom):
    document, ct = pydicom.dcmread(day / "sheet.dcm"), pydicom.dcmread(dicom / "IM0")
    assert (document.StudyInstanceUID, document.PatientName) == (ct.StudyInstanceUID, ct.PatientName)
    assert b"Secretname" not in (day / "viewer.html").read_bytes()
    (day / "inner.pdf").write_bytes(document.EncapsulatedDocument[: document.EncapsulatedDocumentLength])
    plain, named = (tool("pdftotext", day / name, "-") for name in ("sheet.pdf", "inner.pdf"))
    for page in (plain, named):
        assert page.count("\f") == 1
        assert all(
            text in page for text in ("RIGHT", "Right S2 segmentectomy", "RB2", "NOT REVIEWED", "FEV1")
        )
        assert "LEFT" not in page
    assert "Żółć, Secretname; ID SECRET-ID; born 1950-01-02" in named
    assert not re.search("secret|1950", plain, re.IGNORECASE)
    verdict = tool("dciodvfy", day / "sheet.dcm")
    assert "EncapsulatedPDF" in verdict
    assert "Error" not in verdict


def test_the_lesion_and_the_resection_export_as_structures(lungseg, day, written, case):
    options = "--format", "rtstruct", "-o", day / "plan.dcm", "--structures", "lesion,resection"
    assert "make a plan first" in lungseg("export", written, *options).err
    assert lungseg("export", day / "results", *options).code == 0
    structures = pydicom.dcmread(day / "plan.dcm")
    assert [roi.ROIName for roi in structures.StructureSetROISequence] == ["Lesion", "Resection"]
    contours = structures.ROIContourSequence[0].ContourSequence
    centre_lps = np.concatenate([contour.ContourData for contour in contours]).reshape(-1, 3).mean(axis=0)
    assert case.segments.at(centre_lps * (-1, -1, 1)) == 2
    assert "Error" not in tool("dciodvfy", day / "plan.dcm")


def test_the_viewer_works_in_a_browser_without_a_network(day):
    browser = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    api = pytest.importorskip("playwright.sync_api")
    assert (day / "viewer.html").stat().st_size < 15e6
    faults, requests = [], []
    with api.sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser, args=["--enable-unsafe-swiftshader"])
        page = chromium.new_page(offline=True, viewport={"width": 750, "height": 400})
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((day / "viewer.html").as_uri())

        def middle(selector):
            box = page.locator(selector).bounding_box()
            return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

        def tapped(x, y):
            page.mouse.click(x, y)
            return page.inner_text("#told")

        # What is drawn under each word is the lung that the word names.
        for view, right_x in (("front", 140), ("back", 260)):
            page.dispatch_event(f"[data-view={view}]", "click")
            page.wait_for_selector(f"#seen:has-text('{view}')")
            assert (middle("#marks :text-is('RIGHT')")[0] < 200) == (right_x < 200)
            assert (tapped(right_x, 230)[0], tapped(400 - right_x, 230)[0]) == ("R", "L")
        cut = [float(page.get_attribute("#leaders line", name)) for name in ("x1", "y1")]
        page.dispatch_event("#show-bronchi", "click")
        page.dispatch_event("#show-route", "click")
        assert "Divide RB2" in tapped(*cut)
        page.dispatch_event("#show-cuts", "click")
        page.dispatch_event("#show-segments", "click")
        assert "removed" in tapped(cut[0] + 15, cut[1] - 15)
        page.dispatch_event("#takeAway", "click")
        assert tapped(cut[0] + 15, cut[1] - 15) == ""
    assert (faults, len(requests)) == ([], 1)


def test_the_way_is_marked_on_an_opening(case, chest):
    carina = find_routes(case, Lesion.from_mask(chest.nodule))[0].forks[0]
    rgb, ((x, y, name), (other_x, _, other)) = fork_view(case, carina)
    assert (name, other, x > other_x) == ("RMB", "LMB", True)
    assert rgb[round(y), round(x)].sum() < np.median(rgb.sum(axis=2))


@pytest.mark.parametrize("seed", range(3))
def test_surfaces_face_outwards(seed):
    ends = np.random.default_rng(seed).normal(0, 30, (2, 3))
    ball = smooth_surface(Lesion.ball(ends[0], 20).mask, 1), 4189
    for surface, expected in (
        ball,
        (tubes([ends, ends + 50], [2, 1], sides=24)[0], 5 * np.pi * np.linalg.norm(ends[1] - ends[0])),
    ):
        assert np.linalg.det(surface.points_ras[surface.faces]).sum() / 6 == pytest.approx(expected, rel=0.06)
