from dataclasses import replace

import pytest

from host.fixtures import app  # noqa: F401
from lungseg.active import inputs
from lungseg.active.case_table import read_cases
from lungseg.active.example import write_example
from lungseg.active.intake import create_study
from lungseg.active.nodules import Nodule, find_nodule
from lungseg.active.rows import build_rows, locked_cache
from lungseg.active.settings import Kind, Network, Settings


def _known_middle(ct, point_ras, **options):
    """A generated nodule lies at the origin, which spares outlining it."""
    return Nodule(point_ras) if abs(point_ras).max() < 1e-3 else find_nodule(ct, point_ras, **options)


@pytest.fixture(autouse=True)
def _quickly(request, monkeypatch):
    """Generated nodules are learnt in a few steps. Panels train in a child process."""
    monkeypatch.setattr(inputs, "find_nodule", _known_middle)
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
