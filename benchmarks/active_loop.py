"""Whether doubt finds the bad chests, and whether ten corrected scans shrink a systematic error.

    python benchmarks/active_loop.py ../shared/data ranking RESULTS    RESULTS is what yardstick.py wrote
    python benchmarks/active_loop.py ../shared/data names
    python benchmarks/active_loop.py ../shared/data lobes

References stand in for the reader. Those of names and fissures are model-labelled.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from chest_names import REFERENCES, reference_labels, rotated, wrong_lobes
from chest_trees import MISALIGNED, cut_back, real_trees
from patients import REFERENCES as WITH_CT
from patients import SET_ASIDE

from lungseg.active.chests import doubt_in, name_doubt
from lungseg.active.teaching import LOBE_STEPS, lobe_error
from lungseg.active.trials import HELD_OUT, Trial
from lungseg.bronchi.case.scan import lungs_of
from lungseg.bronchi.case_file import read_description
from lungseg.bronchi.names import name_tree
from lungseg.bronchi.names.learning import ReviewedTree, learn_priors
from lungseg.bronchi.names.overview import Naming
from lungseg.bronchi.names.priors import Priors
from lungseg.chest.learning.lobe_examples import examples_of
from lungseg.chest.learning.lobes import fine_tune_lobes
from lungseg.chest.lobe_network import SHIPPED_WEIGHTS
from lungseg.chest.lobes import builtin_lobe_fields, lobes_from_fields
from lungseg.imaging.anatomy import LLL, LOBES, RLL, RML, RUL, SEGMENTS
from lungseg.imaging.morphology import grown
from lungseg.imaging.resample import upright
from lungseg.imaging.volume import Volume
from lungseg.networks.training import Budget
from lungseg.trees.tree import Tree

CORRECTED, DRAWS, VERSIONS = 10, 10, 12
# A chest is bad if fewer of its marked fissure points than this lie on the border.
GOOD_SHARE = 0.9
SHIFT_MM = 15.0

type Patient = tuple[str, Tree, Volume | None]


def report_ranking(title: str, doubts: Sequence[float], is_bad: Sequence[bool]) -> None:
    """How many cases are opened until half of the bad ones are found, and all of them."""
    places = 1 + np.flatnonzero(np.array(is_bad)[np.argsort(np.negative(doubts), kind="stable")])
    print(f"{title}: {len(places)} bad of {len(doubts)}, at places {places.tolist()[:20]}")
    for found in sorted({(len(places) + 1) // 2, len(places)} - {0}):
        by_chance = found * (len(doubts) + 1) / (len(places) + 1)
        opened = places[found - 1]
        print(
            f"  {found} found after {opened}; by chance {by_chance:.1f}: {by_chance / opened:.1f} times as fast"
        )


def reviewed_trees(patients: Sequence[Patient]) -> list[ReviewedTree]:
    """The reference names; a branch that they leave out keeps its own."""
    references, trees = json.loads(REFERENCES.read_text())["patients"], []
    for name, tree, lobes in patients:
        if name in references:
            names, truth = (
                name_tree(tree, None if name == MISALIGNED else lobes, priors=Priors()),
                reference_labels(tree, references[name]),
            )
            trees.append(ReviewedTree(tree, replace(names, labels=np.where(truth > 0, truth, names.labels))))
    return trees


def as_in_a_poor_scan(tree: Tree, truth: np.ndarray, random: np.random.Generator) -> tuple[Tree, np.ndarray]:
    """The tree turned, seen to a random depth, and with up to three bronchi blocked; and its true names."""
    points, owner = tree.samples
    from_centre_mm = np.linalg.norm(points - points[truth[owner] > 0].mean(axis=0), axis=1)
    keep = (truth[owner] == 0) | (from_centre_mm < random.uniform(60, 140))
    stems = [stem for label in SEGMENTS for stem in tree.stems(truth == label)]
    keep &= ~np.isin(owner, random.choice(stems, random.integers(4), replace=False))
    cut, old = cut_back(tree, keep)
    return rotated(cut, random)[0], truth[old]


def ranking(patients: Sequence[Patient], results: Path) -> None:
    references = json.loads(REFERENCES.read_text())["patients"]
    known = {
        name: (tree, reference_labels(tree, references[name]))
        for name, tree, _ in patients
        if name in references
    }
    random = np.random.default_rng(0)
    # The doubt in names was fitted to the LIDC trees.
    others = [pair for name, pair in known.items() if not name.startswith("lidc")]
    poor = [as_in_a_poor_scan(*pair, random) for pair in others for _ in range(VERSIONS)]
    for title, trees in (
        ("Names", [*known.values()]),
        ("Names, other patients' trees as in poor scans", poor),
    ):
        doubts, wrong = [], []
        for tree, truth in trees:
            naming = Naming(tree, name_tree(tree, priors=Priors()), LOBES)
            sure = {label: b.confidence for label, b in naming.segments.items() if b.status != "absent"}
            doubts.append(name_doubt(tree, naming.labels, naming.names.rotation, sure, Priors()))
            wrong.append(sum(wrong_lobes(tree, naming.labels, truth).values()))
        report_ranking(f"{title}, a lobe to correct", doubts, [count > 0 for count in wrong])
        report_ranking(f"{title}, two or more", doubts, [count > 1 for count in wrong])
    rows = [json.loads(file.read_bytes()) for file in sorted(results.glob("*.json"))]
    marked = {row["scan"]: row["fissure points"].split("/") for row in rows if row.get("fissure points")}
    for title, scans in (
        ("Lobes", [*marked]),
        ("Lobes, patients set aside", sorted(marked.keys() & SET_ASIDE)),
    ):
        doubts = [doubt_in(read_description(results / scan))[0] for scan in scans]
        report_ranking(title, doubts, [int(marked[s][0]) < GOOD_SHARE * int(marked[s][1]) for s in scans])


def side_branches_to(label: int, source: int) -> Callable[[ReviewedTree], ReviewedTree]:
    """A school that gives `label` the first large branch of `source`, on the side that faces `label`."""

    def rename(reviewed: ReviewedTree) -> ReviewedTree:
        tree, labels = reviewed.tree, reviewed.names.labels.copy()
        ends = np.array([branch.points_ras[-1] for branch in tree.branches])
        if (labels == label).any() and (stems := tree.stems(labels == source)):
            lengths = tree.summed(tree.lengths_mm)
            parts = stems if len(stems) > 1 else tree.branches[stems[0]].children
            large = [n for n in parts if lengths[n] > 0.2 * lengths[list(parts)].sum()]
            if len(large) > 1:
                towards = ends[labels == label].mean(axis=0)
                nearest = min(large, key=lambda n: np.linalg.norm(ends[tree.span(n)].mean(axis=0) - towards))
                labels[tree.span(nearest)] = label
        return ReviewedTree(tree, replace(reviewed.names, labels=labels))

    return rename


def exchanged(reviewed: ReviewedTree) -> ReviewedTree:
    """A school in which right B2 is the anterior bronchus and B3 the posterior, as in Boyden's numbering."""
    labels = reviewed.names.labels
    return ReviewedTree(reviewed.tree, replace(reviewed.names, labels=labels + (labels == 2) - (labels == 3)))


def names(patients: Sequence[Patient]) -> None:
    schools = {
        "RB2 and RB3 exchanged": exchanged,
        "a branch of LB1+2 counts as LB3": side_branches_to(12, 11),
        "a branch of RB10 counts as RB9": side_branches_to(9, 10),
        "no systematic error": lambda reviewed: reviewed,
    }
    for title, school in schools.items():
        trees, outcomes, start = [*map(school, reviewed_trees(patients))], [], time.process_time()
        before = np.array([reviewed.error(Priors()) for reviewed in trees])
        for seed in range(DRAWS):
            corrected, unseen = np.split(np.random.default_rng(seed).permutation(len(trees)), [CORRECTED])
            held = corrected[HELD_OUT]
            priors = learn_priors([trees[n] for n in corrected if n not in held])
            is_adopted = Trial(
                "names", 0, before[held].tolist(), [trees[n].error(priors) for n in held]
            ).is_better
            after = np.mean([trees[n].error(priors) for n in unseen]) if is_adopted else before[unseen].mean()
            outcomes.append((is_adopted, before[unseen].mean(), after))
        adopted, old, new = np.array(outcomes).T
        print(
            f"{title}: adopted in {adopted.sum():.0f} of {DRAWS} draws; in the {len(unseen)} other patients "
            f"{old.mean():.1%} misnamed before and {new.mean():.1%} after; worse in {(new > old).sum()} draws; "
            f"{(time.process_time() - start) / DRAWS:.1f} CPU s a draw"
        )


def with_higher_middle_lobe(lobes: Volume) -> Volume:
    """A reader who puts the horizontal fissure higher where the CT does not show it."""
    labels, steps = lobes.array.copy(), round(SHIFT_MM / lobes.grid.spacing_mm[0])
    for step in range(1, steps + 1):
        labels[step:][(lobes.array[:-step] == RML) & (lobes.array[step:] == RUL)] = RML
    return lobes.like(labels)


def oblique_fissures(lobes: Volume) -> Volume:
    """What a CT shows whose horizontal fissure cannot be seen."""
    is_lower = np.isin(lobes.array, (RLL, LLL))
    return lobes.like((grown(is_lower) & ~is_lower & (lobes.array > 0)).astype(np.float32) * 0.8)


def lobes(patients: Sequence[Patient], unseen: int = 12) -> None:
    usable = [(tree, mask) for name, tree, mask in patients if mask and name not in {MISALIGNED, *WITH_CT}]
    chosen = [usable[n] for n in np.random.default_rng(0).permutation(len(usable))[: CORRECTED + unseen]]
    chosen = [(tree, with_higher_middle_lobe(upright(mask, 3.0))) for tree, mask in chosen]
    held = range(CORRECTED)[HELD_OUT]

    def errors(weights: Path, among: Sequence[int]) -> np.ndarray:
        """The share of the lung in the wrong lobe, and the middle lobe's volume against the reader's."""
        rows = []
        for tree, truth in (chosen[n] for n in among):
            fields = builtin_lobe_fields(
                oblique_fissures(truth), lungs := lungs_of(truth), tree, weights=weights
            )
            found = lobes_from_fields(fields, lungs)
            rows.append(
                [lobe_error(found, truth), (found.array == RML).sum() / (truth.array == RML).sum() - 1]
            )
        return np.transpose(rows)

    with tempfile.TemporaryDirectory() as folder:
        model, start = Path(folder, "taught.safetensors"), time.process_time()
        training = [chosen[n] for n in range(CORRECTED) if n not in held]
        examples = [
            lung for tree, mask in training for lung in examples_of(mask, tree, oblique_fissures(mask))
        ]
        fine_tune_lobes(examples, model, Budget(LOBE_STEPS), patients=len(training))
        print(f"Trained in {time.process_time() - start:.0f} CPU s")
        for title, among in (("Held out", held), ("Other patients", range(CORRECTED, len(chosen)))):
            (before, too_large), (after, still) = errors(SHIPPED_WEIGHTS, among), errors(model, among)
            print(f"{title}. {Trial('lobes', len(training), before.tolist(), after.tolist())}")
            print(
                f"  The middle lobe's volume is off by {too_large.mean():+.0%} before and {still.mean():+.0%} after."
            )


if __name__ == "__main__":
    parts = {"ranking": ranking, "names": names, "lobes": lobes}
    parts[sys.argv[2]](list(real_trees(Path(sys.argv[1]))), *map(Path, sys.argv[3:]))
