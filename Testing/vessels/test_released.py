"""Files as the first release wrote them. They are never regenerated: a new format gets a new file beside them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from lungseg.vessels.annotation import tasks
from lungseg.vessels.annotation.project import Project
from lungseg.vessels.learning.model import Model
from lungseg.vessels.learning.options import Options
from lungseg.vessels.prediction import predict_region


def test_a_project_of_version_1_opens_with_its_paint_and_model(tmp_path, read):
    shutil.unpack_archive(Path(__file__).parent / "released/project-1.zip", tmp_path)
    project = Project.load(tmp_path)
    image, model = project.open_image(), Model.load(project.model)
    assert image.geometry.voxel_um == model.voxel_um == (2.5, 2.5, 2.5)
    assert np.bincount(read(project.labels_path).ravel()).tolist() == [8640, 37, 539]
    found = predict_region(model.predictor(), image, model.levels[0], image.box) > 127
    assert found.sum() == pytest.approx(402, abs=8)
    assert tasks.train(project, Options(steps=2), go_on=True).endswith("2 steps")
