from dataclasses import replace

import pytest

from host.fixtures import app  # noqa: F401
from lungseg.active import inputs
from lungseg.active.case_table import read_cases
from lungseg.active.example import write_example
from lungseg.active.intake import create_study
from lungseg.active.nodules import find_nodule
from lungseg.active.rows import build_rows, locked_cache
from lungseg.active.settings import Kind, Network, Settings

_OUTLINED = {}


def _outlined_once(ct, point_ras, **options):
    key = ct.array.tobytes(), ct.grid.index_to_ras.tobytes(), point_ras.tobytes(), *options.values()
    return _OUTLINED.get(key) or _OUTLINED.setdefault(key, find_nodule(ct, point_ras, **options))


@pytest.fixture(autouse=True)
def _quickly(request, monkeypatch):
    """Each generated nodule is outlined once, and learnt in a few steps. Panels train in a child process."""
    monkeypatch.setattr(inputs, "find_nodule", _outlined_once)
    if "app" not in request.fixturenames:
        from lungseg.active.classifier import RECIPES

        monkeypatch.setitem(RECIPES, Network.MEASURES, replace(RECIPES[Network.MEASURES], first_epochs=20))


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """A folder with 60 generated nodules, cases.csv (a third labelled) and answers.csv."""
    return write_example(tmp_path_factory.mktemp("nódulos example"), count=60).parent


@pytest.fixture(scope="session")
def answers(example):
    return {case.name: case.label for case in read_cases(example / "answers.csv")}


@pytest.fixture
def study(example, tmp_path):
    with create_study(tmp_path / "study", read_cases(example / "cases.csv"), Settings(batch_size=4)) as made:
        yield made


@pytest.fixture
def measured_study(study):
    """With its cache filled, for a round in a child process."""
    with locked_cache(study.folder) as cache:
        build_rows(study.members(Kind.NODULE), Kind.NODULE, study.settings, cache=cache)
    return study
