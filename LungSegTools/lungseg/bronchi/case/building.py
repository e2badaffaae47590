"""From an airway mask and lobes to a case."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from lungseg import progress
from lungseg.bronchi.case.doubts import FissureEvidence
from lungseg.bronchi.case.patient import Case, check_resected
from lungseg.bronchi.case.scan import Scan
from lungseg.bronchi.centreline import extract_tree
from lungseg.bronchi.corrections import Correction
from lungseg.bronchi.islands import without_islands
from lungseg.bronchi.names import name_tree
from lungseg.bronchi.operated import has_lost_upper_lobe
from lungseg.bronchi.posture import check_posture
from lungseg.bronchi.settings import Settings
from lungseg.bronchi.vasculature.found import FoundVessels
from lungseg.errors import InputError
from lungseg.imaging.anatomy import RUL, segments_of
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume
from lungseg.trees.tree import Tree


def build_case(
    airways: Volume,
    lobes: Volume | None = None,
    *,
    corrections: Iterable[Correction] = (),
    settings: Settings | None = None,
    models: Mapping[str, str] | None = None,
    warnings: Iterable[str] = (),
    tree: Tree | None = None,
    resected: Iterable[int] = (),
    fissures: Mapping[int, FissureEvidence] | None = None,
    vessels: Callable[[Tree, np.ndarray], FoundVessels | None] | None = None,
) -> Case:
    """Name the bronchi of an airway mask (any non-zero voxel) and, given lobes (1 to 5), derive the segments.

    Everything is on the grid of `airways`, unless that grid cuts off the lobes: then on theirs.
    `tree` saves tracing the centreline again, and says that `airways` has no islands.
    `resected` are the labels of segments that an operation took out.
    `vessels` finds the arteries and veins, given the tree and its labels.
    """
    settings = settings or Settings()
    if tree is None:
        progress.report("Tracing the airway tree")
        airways = without_islands(airways)
        tree = extract_tree(airways)
        warnings = [*warnings, *check_posture(tree)]
    if lobes is not None:
        airways, lobes = _on_one_grid(airways, lobes, tree)
    progress.report("Naming bronchi and drawing segments")
    scan, resected = Scan(airways, tree, lobes), frozenset(resected)
    check_resected(resected, scan)
    if has_lost_upper_lobe(tree, scan.regions):
        resected |= {*segments_of(RUL)}
    automatic = name_tree(tree, lobes, method=settings.naming, resected=resected)
    case = Case(
        scan=scan,
        automatic=automatic,
        found_vessels=vessels and vessels(tree, automatic.labels),
        fissures=dict(fissures or {}),
        settings=settings,
        corrections=tuple(corrections),
        models=dict(models or {}) | ({"names": automatic.priors.name} if automatic.priors.lobes else {}),
        scan_warnings=tuple(warnings),
    )
    return case.following(()).divided()


def _on_one_grid(airways: Volume, lobes: Volume, tree: Tree) -> tuple[Volume, Volume]:
    if not lobes.array.any():
        raise InputError("The lobe mask is empty; give a mask with the lobes numbered 1 to 5.")
    low, high = lobes.trimmed().grid.bounds_ras()
    if not ((tree.samples[0] >= low) & (tree.samples[0] <= high)).all(axis=1).any():
        raise InputError("The airway and lobe masks do not overlap; give masks of the same scan.")
    moved = resample(lobes, airways.grid)
    if (
        np.count_nonzero(moved.array) * moved.grid.voxel_ml
        > 0.99 * np.count_nonzero(lobes.array) * lobes.grid.voxel_ml
    ):
        return airways, moved
    return resample(airways, lobes.grid), lobes
