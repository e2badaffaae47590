"""The generated patient of the chest journeys."""

import csv
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np


@cache
def phantom():
    from lungseg.chest.phantom import make_phantom

    return make_phantom(spacing_mm=2.0, nodule_in=2)


@cache
def case():
    from lungseg.bronchi.case import build_case

    return build_case(phantom().airways, phantom().lobes)


@cache
def case_with_vessels():
    from lungseg.arteries_veins.supplied import with_own_vessels

    return with_own_vessels(case(), *map(phantom().vessel_mask, ("arteries", "veins")))


def ct_file(folder):
    from lungseg.imaging.io import write_volume

    write_volume(phantom().ct, folder / "Chest.nrrd")
    return folder / "Chest.nrrd"


def results_folder(folder):
    """As `lungseg segments` leaves it, from the phantom's true masks."""
    shutil.copytree(Path(_written_once().name, "results"), folder)
    return folder


@cache
def _written_once():
    from lungseg.export.results import write_results

    kept = tempfile.TemporaryDirectory(prefix="lungseg é ")
    write_results(case(), Path(kept.name, "results"), ct=phantom().ct, source=ct_file(Path(kept.name)))
    return kept


def new_folder(path):
    path.mkdir()
    return path


def deepest(volume, label):
    """The point that lies furthest inside a label."""
    from scipy import ndimage

    depth = ndimage.distance_transform_edt(volume.array == label)
    return volume.grid.to_ras(np.unravel_index(depth.argmax(), depth.shape))


def on_bronchus(panel, label):
    found = panel.logic.session.case
    return found.tree.branches[found.naming.segments[label].stems[0]].middle_ras


def on_vessel(found, kind, label):
    tree = found.vessels.tree
    stem = max(found.vessels.stems(kind, [label]), key=lambda n: tree.lengths_mm[tree.span(n)].sum())
    return np.array(tree.branches[stem].middle_ras)


def table(widget):
    """A table of measures, as volumes by name."""
    return {widget.item(row, 0).text(): float(widget.item(row, 1).text()) for row in range(widget.rowCount)}


def rows(path, key):
    with path.open(encoding="utf-8-sig") as file:
        return {row[key]: row for row in csv.DictReader(file)}
