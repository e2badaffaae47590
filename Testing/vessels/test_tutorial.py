import re
from pathlib import Path

from lungseg.vessels import phantom

PAGE = Path(__file__).parents[2] / "docs/tutorials/annotator.md"


def test_the_tutorial_leads_to_an_exported_graph(tmp_path, monkeypatch, lungseg, vessels):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(phantom, "make_vessels", lambda: tuple(each[10:34, 16:64, 16:64] for each in vessels))
    for command in re.findall(r"^lungseg (.*)", PAGE.read_text(encoding="utf-8"), re.MULTILINE):
        outcome = lungseg(*command.replace("--steps 300", "--steps 20").split())
        assert outcome.code == 0, outcome.err
    assert re.search(r"define EDGE [1-9]", (tmp_path / "lung/measures/graph.am").read_text())
