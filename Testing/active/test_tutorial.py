import re
import shlex
from pathlib import Path

from lungseg.active import example as generated

PAGE = Path(__file__).parents[2] / "docs/tutorials/study-lead.md"


def test_the_study_leads_tutorial_runs_and_says_what_it_shows(lungseg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(generated.write_example.__kwdefaults__, "count", 60)
    commands = re.findall(r"^lungseg (active .*)", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    outcomes = [lungseg(*shlex.split(command, comments=True)) for command in commands]
    assert [outcome.err for outcome in outcomes if outcome.code] == []
    said = "".join(outcome.out for outcome in outcomes)
    assert all(words in said for words in ("disagree", "adjudicated", "Cohen's kappa", "Round 2"))
