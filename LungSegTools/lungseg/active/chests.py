"""A cohort's results as cases: adding them, and ranking them by the doubt in their lobes and names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lungseg import progress
from lungseg.active.annotator import Annotator
from lungseg.active.intake import add_cases
from lungseg.active.records import NewCase, Round, Source
from lungseg.active.rows import locked_cache
from lungseg.active.settings import DONE, Kind
from lungseg.active.study import Member, Ranking, Study
from lungseg.bronchi.case.doubts import STRAY_MM2
from lungseg.bronchi.case_file import CASE_FILE, DAMAGE, read_description
from lungseg.bronchi.names.lobar import lobes_of_branches
from lungseg.bronchi.names.misnaming import chance_misnamed
from lungseg.bronchi.names.overview import DOUBTFUL
from lungseg.bronchi.names.priors import Priors
from lungseg.cohort.ledger import CASES_FOLDER
from lungseg.errors import InputError
from lungseg.export.source import read_source
from lungseg.files.locking import opened_folder
from lungseg.imaging.anatomy import LOBES, SEGMENTS
from lungseg.imaging.fissure_table import FISSURES
from lungseg.trees.tree import Tree

# A fissure that lies beside the border and not on it is as likely as not the true one.
STRAY_DOUBT = 0.5
_UNKNOWN_REVIEWER = "BronchialSegments"


def add_cohort(study: Study, folder: Path | str) -> int:
    """Add the finished cases that the study lacks, from a cohort or any folder of results. Returns how many."""
    folder = Path(folder).absolute()
    parent = folder / CASES_FOLDER if (folder / CASES_FOLDER).is_dir() else folder
    results = (
        [folder]
        if (folder / CASE_FILE).is_file()
        else sorted(f.parent for f in parent.glob(f"*/{CASE_FILE}"))
    )
    if not results:
        raise InputError(f"{folder} holds no results; give the folder that `lungseg batch` wrote.")
    known = {source.image.resolve() for source in study.sources(Kind.CHEST)}
    taken = {case.name.casefold() for case in study.all_cases()}
    cases = []
    for result in (result for result in results if result.resolve() not in known):
        names = (result.name, *(f"{folder.name}{f'-{n}' * (n > 1)}/{result.name}" for n in range(1, 100)))
        name = next(name for name in names if name.casefold() not in taken)
        cases.append(NewCase(name, Source(Kind.CHEST, result), scan=_scan_of(result)))
    add_cases(study, cases)
    return len(cases)


def _scan_of(result: Path) -> Path | None:
    try:
        source = read_source(result)
    except InputError:
        return None
    return source.path if source else None


def name_doubt(
    tree: Tree, labels: np.ndarray, rotation: np.ndarray, confidences: Mapping[int, float], priors: Priors
) -> float:
    """Roughly how many lobes have a wrong name, of those whose segments are in `confidences`."""
    lobes = lobes_of_branches(labels)
    return sum(
        chance_misnamed(tree, labels, lobes == lobe, rotation, lobe, priors.of(lobe), confidences)
        for lobe in {SEGMENTS[label].lobe for label in confidences}
    )


def border_doubt(fissures: Iterable[Mapping[str, float]]) -> float:
    """Roughly how many borders are misplaced. A short unseen stretch is bridged well, and a long one is not."""
    return sum(
        (1 - seen["seen_share"]) ** 2 + STRAY_DOUBT * min(seen["stray_mm2"] / STRAY_MM2, 1) ** 2
        for seen in fissures
    )


def doubt_in(description: Mapping[str, Any]) -> tuple[float, str]:
    """Of a case.json: about how many corrections its unreviewed lobes need, and where to look."""
    reviewed = {lobe for lobe, structure in LOBES.items() if structure.key in description["reviewed"]}
    bronchi = [entry for entry in description["segments"] if SEGMENTS[entry["label"]].lobe not in reviewed]
    unchecked = {fissure.key for fissure in FISSURES.values() if set(fissure.lobes) - reviewed}
    fissures = [seen for key, seen in description.get("fissures", {}).items() if key in unchecked]
    unsure = [e["segment"] for e in bronchi if e["status"] == "found" and e["confidence"] < DOUBTFUL]
    lobes = [warning for warning in description["warnings"] if warning.startswith("Check ")]
    branches, automatic = description["tree"]["branches"], description["automatic"]
    tree = Tree.from_parents(
        [branch["parent"] for branch in branches],
        [np.array(branch["points_ras"], float) for branch in branches],
        [branch["radius_mm"] for branch in branches],
    )
    names = name_doubt(
        tree,
        np.array([branch["label"] for branch in branches]),
        np.array(automatic["rotation"]),
        {
            entry["label"]: entry["confidence"]
            for entry in bronchi
            if entry["status"] in ("found", "estimated")
        },
        Priors.from_json(automatic.get("priors")),
    )
    remarks = lobes or [f"Check {', '.join(unsure)}."] * bool(unsure)
    if missing := [entry["segment"] for entry in bronchi if entry["status"] == "estimated"]:
        remarks.append(f"No bronchus for {', '.join(missing)}.")
    return names + border_doubt(fissures), " ".join(remarks)


def update_ranking(study: Study) -> list[Round]:
    """A round for the chests alone. It trains nothing, so it is quick and needs no PyTorch."""
    with locked_cache(study.folder):
        done = Round(study.next_round(), Kind.CHEST, 0, study.last_label())
        if ranking := rank_chests(study, study.members(Kind.CHEST), done):
            study.record(ranking)
    return [ranking.round] if ranking else []


def rank_chests(study: Study, members: Sequence[Member], done: Round) -> Ranking | None:
    """The most doubtful first; None if nothing has changed. A case that was reviewed elsewhere counts as done."""
    doubts, remarks, problems, reviewed = {}, {}, {}, 0
    for member in progress.track(members, "Reading the chests"):
        try:
            with opened_folder(member.source.image) as folder:
                description = read_description(folder)
            doubt, remark = doubt_in(description)
        except (OSError, InputError, *DAMAGE):
            problems[member.id] = (
                f"{member.source.image} holds no results; put them back, or use `lungseg active relink`."
            )
            continue
        if member.label or _takes_review(study, member, description):
            reviewed += 1
        else:
            doubts[member.id], remarks[member.id] = round(doubt, 3), remark
    order = sorted(doubts, key=doubts.__getitem__, reverse=True)
    done = replace(done, labels=reviewed, last_label=study.last_label(), basis=_basis(doubts, problems))
    last = next(reversed(study.rounds(Kind.CHEST)), None)
    if last and (last.basis, last.labels) == (done.basis, done.labels):
        return None
    readable = [member.id for member in members if member.id not in problems]
    return Ranking(done, order, readable, entropy=doubts, problems=problems, remarks=remarks)


def _basis(doubts: Mapping[int, float], problems: Collection[int]) -> str:
    return str(hash((*doubts.items(), *problems)))


def _takes_review(study: Study, member: Member, description: Mapping[str, Any]) -> bool:
    """Label a case whose every lobe is marked as reviewed, unless someone has withdrawn that label."""
    present = {
        SEGMENTS[entry["label"]].lobe for entry in description["segments"] if entry["status"] != "absent"
    }
    if not {LOBES[lobe].key for lobe in present} <= set(description["reviewed"]):
        return False
    if study.database.run("SELECT 1 FROM labels WHERE case_id = ?", member.id):
        return False
    reviewer = next(filter(None, description["reviewers"].values()), _UNKNOWN_REVIEWER)
    Annotator(study, reviewer).label(member.name, DONE)
    return True
