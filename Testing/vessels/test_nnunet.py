import numpy as np
import pytest
import torch

from lungseg import progress
from lungseg.networks import training
from lungseg.vessels.classes import UNKNOWN
from lungseg.vessels.learning.examples import Crop
from lungseg.vessels.learning.grey_levels import GreyLevels
from lungseg.vessels.learning.model import Model
from lungseg.vessels.learning.nnunet_training import write_dataset
from lungseg.vessels.learning.options import Method, Options
from lungseg.vessels.prediction import predict_region
from lungseg.vessels.stores.source import Source
from lungseg.vessels.training import train_model

pytest.importorskip("nnunetv2", reason="needs the nnunet extra")
PART = np.s_[12:28, 28:44, 28:44]


def test_unannotated_voxels_get_the_ignore_label(tmp_path, vessels, sparse_labels, read):
    description = write_dataset([Crop(vessels[0], GreyLevels(0, 1), sparse_labels)], tmp_path)
    ignored = read(tmp_path / "labelsTr/crop0.nrrd") == description["labels"]["ignore"]
    assert np.array_equal(ignored, sparse_labels == UNKNOWN)


def test_a_model_is_one_safe_file_whose_fine_tuning_resumes(tmp_path, vessels, sparse_labels, monkeypatch):
    monkeypatch.setattr("lungseg.vessels.training.Checkpoint", lambda *given: training.Checkpoint(*given, 0))
    pair = image, _ = Source.of_array(vessels[0][PART]), Source.of_array(sparse_labels[PART])
    train_model([pair], Options(method=Method.NNUNET, steps=1)).save(tmp_path / "model")
    first, shares = Model.load(tmp_path / "model"), []
    assert np.ptp(predict_region(first.predictor(), image, first.levels[0], image.box)) > 0

    def interrupt(text, share):
        if text == "Training nnU-Net":
            shares.append(share)
            if len(shares) == 2:
                raise KeyboardInterrupt

    def fine_tune():
        options = Options(method=Method.NNUNET, steps=2, seed=1)
        return train_model([pair], options, initial=first, validation=[pair], checkpoint=tmp_path / "state")

    with progress.listening(interrupt):
        with pytest.raises(KeyboardInterrupt):
            fine_tune()
        second = fine_tune()
    assert shares == [0, 0.5, 0.5]
    assert [step for step, _ in second.scores] == [2]
    before, after = (torch.cat([t.ravel() for _, t in sorted(m.weights.items())]) for m in (first, second))
    assert 0 < (after - before).norm() < 0.05 * before.norm()
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
