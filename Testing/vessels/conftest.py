import numpy as np
import pytest

from host.fixtures import app  # noqa: F401
from host.shortcuts import quick_jobs  # noqa: F401
from lungseg.vessels.phantom import make_vessels
from lungseg.vessels.stores.source import Source


@pytest.fixture(scope="session")
def vessels():
    """An image and its true mask."""
    return make_vessels((40, 72, 72))


@pytest.fixture(scope="session")
def sparse_labels(vessels):
    labels = np.zeros(vessels[1].shape, np.uint8)
    labels[2::6] = 2 - vessels[1][2::6]
    return labels


@pytest.fixture(scope="session")
def model_file(vessels, sparse_labels, tmp_path_factory):
    from lungseg.vessels.learning.options import Options
    from lungseg.vessels.training import train_model

    path = tmp_path_factory.mktemp("model") / "vessels.safetensors"
    pair = Source.of_array(vessels[0], voxel_um=2.5), Source.of_array(sparse_labels)
    train_model([pair], Options(steps=90, minutes=60, device="cpu")).save(path)
    return path


@pytest.fixture
def dice():
    return lambda a, b: 2 * np.count_nonzero((a > 0) & (b > 0)) / (np.count_nonzero(a) + np.count_nonzero(b))


@pytest.fixture
def read():
    from lungseg.vessels.stores.opening import open_source

    def whole(location):
        source = open_source(location)
        return source.read(source.box)

    return whole
