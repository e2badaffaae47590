import shutil

import numpy as np
import pytest

from lungseg.active.annotator import Annotator
from lungseg.active.records import Listing
from lungseg.active.regions import add_regions, earlier_and_new_paint
from lungseg.active.rounds import RoundOptions, run_round
from lungseg.active.settings import Kind
from lungseg.errors import InputError
from lungseg.vessels.annotation.project import prepare_project
from lungseg.vessels.learning.options import Options
from lungseg.vessels.paint import PaintStore
from lungseg.vessels.phantom import make_vessels
from lungseg.vessels.regions import mean_entropies
from lungseg.vessels.stores.opening import open_source
from lungseg.vessels.stores.source import Source
from lungseg.vessels.stores.writing import write_source
from lungseg.vessels.training import train_to_file


@pytest.fixture(scope="module")
def vessels(tmp_path_factory):
    """An image, a barely trained model, and the true labels."""
    folder = tmp_path_factory.mktemp("vessels")
    image, truth = make_vessels((32, 64, 64))
    labels = np.where(truth, 1, 2).astype(np.uint8)
    write_source(Source.of_array(image, voxel_um=2.5), folder / "lung.ome.zarr")
    pair = folder / "lung.ome.zarr", Source.of_array(labels)
    train_to_file([pair], folder / "model.safetensors", Options(steps=10))
    return folder / "lung.ome.zarr", folder / "model.safetensors", labels


def slices(study, case):
    return tuple(slice(*ends) for ends in study.source(case).box)


def test_regions_share_the_queue_and_their_paint_trains_a_copy_of_the_model(study, vessels):
    image, model, labels = vessels
    assert [add_regions(study, image, model, count=3, side=32) for _ in range(2)] == [3, 1]
    with pytest.raises(InputError, match="already in the study"):
        add_regions(study, image, model, side=32)
    assert [done.kind for done in run_round(study)] == [Kind.NODULE, Kind.REGION]
    assert [case.kind for case in study.cases(limit=4)] == [Kind.NODULE, Kind.REGION] * 2
    regions = [case for case in study.cases() if case.kind == Kind.REGION]
    expected = mean_entropies(model, image, [slices(study, case) for case in regions])
    assert [case.entropy for case in regions] == pytest.approx(sorted(expected, reverse=True))
    assert [done.kind for done in run_round(study)] == [Kind.NODULE]

    original, box = model.read_bytes(), slices(study, regions[0])
    PaintStore.open(study.source(regions[0]).mask, open_source(image)).write(box, labels[box])
    with pytest.raises(InputError, match="use done"):
        Annotator(study, "painter").label(regions[0].name, "benign")
    Annotator(study, "painter").label(regions[0].name, "done")
    trained = run_round(study, RoundOptions(minutes=0.01))[1]
    assert (study.vessel_model(), model.read_bytes()) == (study.folder / trained.model, original)
    assert study.case(regions[1].name).entropy != regions[1].entropy


def test_earlier_paint_is_trained_on_without_being_named(study, vessels, tmp_path):
    image, model, labels = vessels
    project = prepare_project(str(image), tmp_path / "project")
    project.model.write_bytes(model.read_bytes())
    PaintStore.open(project.labels_path, open_source(image)).write(np.s_[0:32, 0:64, 0:64], labels)
    add_regions(study, image, project.model, count=1, side=32)
    other = shutil.copytree(image, tmp_path / "other.ome.zarr")
    write_source(Source.of_array(labels), finished := tmp_path / "finished.ome.zarr")
    add_regions(study, other, model, labels=finished, count=1, side=32)
    members = study.members(Kind.REGION)
    assert members[0].source.mask == project.labels_path
    assert earlier_and_new_paint(members) == [(image, project.labels_path), (other, finished)]


def test_a_region_opens_in_the_vessel_module_and_comes_back_done(app, vessels, tmp_path):
    image, model, _ = vessels
    painting = app.open("HiPCTVessels")
    painting.logic.open(str(image), tmp_path / "project")
    app.finish(painting)
    panel = app.open("ActiveLabeling")
    app.answers.append(tmp_path / "study")
    app.press(panel.ui.createEmptyButton)
    app.press(panel.ui.addRegionsButton)
    assert "train one" in panel.status.text
    painting.logic.project.model.write_bytes(model.read_bytes())
    app.press(panel.ui.addRegionsButton)
    app.finish(panel)
    (region,) = panel.logic.study.cases()
    assert region.entropy > 0

    app.type("N")
    app.finish(painting)
    assert (app.selected, painting.logic.region.box) == ("HiPCTVessels", slices(panel.logic.study, region))
    app.press(painting.ui.doneButton)
    assert app.selected == "ActiveLabeling"
    assert [(case.name, case.label) for case in panel.logic.study.cases(Listing.FINISHED)] == [
        (region.name, "done")
    ]
