"""Files as each release wrote them. They are never regenerated: a new format gets a new file beside them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from lungseg.vessels.annotation import tasks
from lungseg.vessels.annotation.project import Project
from lungseg.vessels.learning.model import Model
from lungseg.vessels.learning.options import Options
from lungseg.vessels.measures import saved
from lungseg.vessels.prediction import predict_classes, predict_region


def test_a_project_of_version_1_opens_with_its_paint_and_model(tmp_path, read):
    shutil.unpack_archive(Path(__file__).parent / "released/project-1.zip", tmp_path)
    project = Project.load(tmp_path)
    image, model = project.open_image(), Model.load(project.model)
    assert image.geometry.voxel_um == model.voxel_um == (2.5, 2.5, 2.5)
    assert np.bincount(read(project.labels_path).ravel()).tolist() == [8640, 37, 539]
    found = predict_region(model.predictor(), image, model.levels[0], image.box) > 127
    assert found.sum() == pytest.approx(402, abs=8)
    assert tasks.train(project, Options(steps=2), go_on=True).endswith("2 steps")


def test_a_project_of_version_2_opens_with_its_classes_and_its_edited_graph(tmp_path, read):
    shutil.unpack_archive(Path(__file__).parent / "released/project-2.zip", tmp_path)
    project = Project.load(tmp_path)
    image, model = project.open_image(), Model.load(project.model)
    assert np.bincount(read(project.labels_path).ravel()).tolist() == [11520, 0, 2849, 592, 399]
    found, classes = predict_classes(model.predictor(), image, model.levels[0], image.box)
    assert np.bincount(classes[found > 127])[3:] == pytest.approx([1275, 842], abs=20)
    assert np.unique(project.read_overlay(image.box)[1]).tolist() == [0, 3, 4]
    summaries = saved.load(project.measures).summaries()
    assert {name: each["branches"] for name, each in summaries.items()} == {"artery": 1, "vein": 0}
    assert summaries["artery"]["length_mm"] == pytest.approx(0.100047, abs=1e-6)
