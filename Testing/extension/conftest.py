import pytest

from host.fixtures import app  # noqa: F401
from host.shortcuts import quick_jobs  # noqa: F401
from journeys import patient


@pytest.fixture(scope="session")
def phantom():
    return patient.phantom()


@pytest.fixture(scope="session")
def phantom_case():
    return patient.case()


@pytest.fixture(autouse=True)
def _no_pictures_in_reports(monkeypatch):
    """They take a second each, and the journeys draw them."""
    monkeypatch.setattr("lungseg.export.results.render_report", lambda *_, **__: "<html></html>")
