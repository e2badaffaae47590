import json

import pytest
import torch
from safetensors.torch import save_file

from lungseg.errors import InputError
from lungseg.networks.model_file import load_model, save_model
from lungseg.networks.vnet import VNet, load_vnet


@pytest.mark.parametrize(
    "change", [{"widths": [4, 20_000]}, {"widths": [4] * 10**5}, {"outputs": 1}, {"colour": 3}]
)
def test_a_description_that_does_not_fit_the_weights_is_refused(tmp_path, change):
    network = VNet(1, 2, [4, 8])
    save_model(tmp_path / "model", "lobes", network.state_dict(), {"network": network.shape | change})
    with pytest.raises(InputError, match="do not fit"):
        load_vnet(tmp_path / "model", "lobes")


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ([], "not a lungseg model"),
        ({"format_version": 1}, "not a lungseg model"),
        ({"format_version": 99}, "newer"),
    ],
)
def test_a_strange_description_is_a_plain_message(tmp_path, description, cause):
    save_file({"weight": torch.zeros(1)}, tmp_path / "model", {"lungseg": json.dumps(description)})
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path / "model", "lobes")
