"""A case on disk: case.json and one .seg.nrrd for each label map."""

import json
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from lungseg import __version__
from lungseg.bronchi import corrections
from lungseg.bronchi.case import Case
from lungseg.bronchi.case.doubts import FissureEvidence
from lungseg.bronchi.case.nesting import DIVISION_KINDS
from lungseg.bronchi.case.outside_edits import with_outside_edits
from lungseg.bronchi.case.own_vessels import with_painted_vessels
from lungseg.bronchi.case.packing import grid_from_json, grid_to_json, mask_from_json, mask_to_json
from lungseg.bronchi.case.patient import OWN_KINDS, PAINTED_REMARK
from lungseg.bronchi.case.scan import Scan
from lungseg.bronchi.case.vessel_packing import vessels_from_json, vessels_to_json
from lungseg.bronchi.corrections import FORMAT_VERSION
from lungseg.bronchi.names import Names
from lungseg.bronchi.names.priors import Priors
from lungseg.bronchi.names.segmental import Doubt
from lungseg.bronchi.settings import Settings
from lungseg.errors import InputError
from lungseg.files import check_version, read_json, staged_folder, write_json
from lungseg.files.checksums import not_as_written, read_checksums
from lungseg.files.locking import opened_folder
from lungseg.imaging.anatomy import BRONCHI, LOBES, SEGMENTS, TABLES, VESSEL_KINDS
from lungseg.imaging.fissure_table import FISSURES
from lungseg.imaging.io import write_volume
from lungseg.imaging.masks import read_labels, write_labels
from lungseg.imaging.relabel import labels_in
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume
from lungseg.trees.tree import Tree

CASE_FILE = "case.json"
# What a fault in the file's structure raises.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError)
# The fields of a case that have a value for some lobes.
_BY_LOBE = ("reviewers", "corrected_lobes", "painted_lobes", "uncorrected_ml")
# Each holds a copy of the label map that it writes.
_WRITERS = 2


def write_case(case: Case, folder: Path | str) -> None:
    """Write the case and its label maps into `folder`."""
    with staged_folder(folder) as staging, ThreadPoolExecutor(_WRITERS) as pool:
        writes = [
            pool.submit(_write_mask, mask, staging / f"{kind}.seg.nrrd", kind)
            for kind, mask in case.masks().items()
        ]
        write_json(staging / CASE_FILE, FORMAT_VERSION, _described(case))
        for write in writes:
            write.result()


def _write_mask(mask: Volume, path: Path, kind: str) -> None:
    # A mask that the case only carries may have labels of its own.
    if kind in OWN_KINDS or (kind in TABLES and set(labels_in(mask.array).tolist()) <= TABLES[kind].keys()):
        write_labels(mask, path, kind)
    else:
        write_volume(mask, path)


def read_case(folder: Path | str) -> Case:
    """The case in a results folder, with whatever has been painted in its label maps since it was written."""
    try:
        with opened_folder(folder) as folder:
            data = read_description(folder)
            files = {kind: f"{Path(kind).name}.seg.nrrd" for kind in data["masks"]}
            edited = not_as_written(folder, files.values())
            # Without a checksum, as in version 1, nothing tells paint from an earlier method in a finer map.
            untold = {
                kind for kind in DIVISION_KINDS[1:] if files.get(kind) not in read_checksums(folder)["files"]
            }
            suspects = {kind for kind, name in files.items() if name in edited} - untold
            # case.json has the vessels whole, so their files matter only if they were painted.
            made = _vessel_kinds(data)
            unread = set() if suspects & made else made
            masks = {
                kind: read_labels(folder / name, kind)
                for kind, name in files.items()
                if kind in ("lobes", "bronchi")
                or ((folder / name).exists() and (kind != "lungs" or suspects) and kind not in unread)
            }
        case = case_from_json(data, masks)
        saved_ml = {entry["label"]: entry["volume_ml"] for entry in data["segments"]}
        painted = {kind: resample(masks[kind], case.grid) for kind in made & masks.keys()}
        is_painted = any(
            not np.array_equal(mask.array, _as_saved(case, data, kind)) for kind, mask in painted.items()
        )
        case = with_outside_edits(case, masks, saved_ml, suspects) if suspects else case
        return with_painted_vessels(case, painted) if is_painted else case
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"There is no {CASE_FILE} in that folder; give one that lungseg segments wrote."
        ) from error
    except DAMAGE as error:
        raise InputError(f"The {CASE_FILE} in that folder is damaged; run lungseg segments again.") from error


def _vessel_kinds(data: Mapping[str, Any]) -> set[str]:
    """The label maps that come from the case's own vessels, and are not masks that it carries."""
    return set(data["vessels"]["masks"]) if data.get("vessels") else set()


def _as_saved(case: Case, data: Mapping[str, Any], kind: str) -> np.ndarray:
    assert case.found_vessels is not None
    is_kind = np.array([VESSEL_KINDS.get(n) == kind for n in data["vessels"]["kinds"]])
    return case.found_vessels.painted_on(case.grid, is_kind * data["vessels"]["labels"]).array


def read_description(folder: Path) -> dict[str, Any]:
    """The case.json in `folder`, as the present version has it."""
    return _migrated(read_json(folder / CASE_FILE, FORMAT_VERSION))


def is_saved_in(case: Case, folder: Path) -> bool:
    """Whether `folder` holds this case, with the same names, marks and volumes."""

    def essence(data: Mapping[str, Any]) -> str:
        keys = (
            "corrections",
            "reviewed",
            "masks",
            "scan_warnings",
            "resected",
            "corrected_lobes",
            "painted_lobes",
        )
        volumes = [entry["volume_ml"] for entry in data["segments"]]
        return json.dumps([*(data[key] for key in keys), volumes, data["automatic"]["labels"]])

    try:
        return essence(read_description(folder)) == essence(_described(case))
    except (FileNotFoundError, *DAMAGE):
        return False


def _migrated(data: Mapping[str, Any]) -> dict[str, Any]:
    if data.get("format_version", 1) > 1:
        return dict(data)
    # Version 1 told of painted borders only in a warning.
    remarks = [line for line in data["scan_warnings"] if line.startswith(PAINTED_REMARK)]
    return {
        **data,
        "format_version": FORMAT_VERSION,
        **{name: {} for name in _BY_LOBE},
        "resected": [],
        "scan_warnings": [line for line in data["scan_warnings"] if line not in remarks],
        "painted_lobes": {lobe.key: "" for lobe in LOBES.values() if lobe.key in " ".join(remarks)},
    }


def case_to_json(case: Case) -> dict[str, Any]:
    """What case.json has, and the masks that the case carries: all but its airways, lobes and their divisions."""
    return _described(case) | {"carried": {kind: mask_to_json(mask) for kind, mask in case.carried.items()}}


def _described(case: Case) -> dict[str, Any]:
    """All of a case but its voxels, as plain data; docs/formats.md describes it."""
    reviewers = {lobe: name for lobe, name in case.reviewers.items() if name and lobe in case.reviewed}
    by_lobe = {name: getattr(case, name) for name in _BY_LOBE} | {"reviewers": reviewers}
    naming, automatic = case.naming, case.automatic
    flat, owner = case.scan.airway_voxels
    return {
        "format_version": FORMAT_VERSION,
        "lungseg_version": __version__,
        "models": dict(case.models),
        "settings": asdict(case.settings),
        "warnings": case.warnings,
        "scan_warnings": list(case.scan_warnings),
        "masks": list(case.masks()),
        "reviewed": [LOBES[lobe].key for lobe in sorted(case.reviewed)],
        "corrections": corrections.to_json(case.corrections),
        "resected": [SEGMENTS[label].key for label in sorted(case.resected)],
        **{name: {LOBES[n].key: values[n] for n in sorted(values)} for name, values in by_lobe.items()},
        "fissures": {FISSURES[label].key: asdict(seen) for label, seen in case.fissures.items()},
        "seen_fissures": case.seen_fissures and mask_to_json(case.seen_fissures),
        "displaced": case.displaced and mask_to_json(case.displaced),
        "grid": grid_to_json(case.grid),
        "segments": [
            {
                "label": label,
                "segment": SEGMENTS[label].key,
                "name": SEGMENTS[label].name,
                "status": bronchus.status,
                "confidence": bronchus.confidence,
                "runner_up": SEGMENTS[bronchus.runner_up].key if bronchus.runner_up else None,
                "alternative": corrections.to_json(bronchus.alternative),
                "stems": list(bronchus.stems),
                "representative": bronchus.representative,
                "bronchus_length_mm": round(bronchus.length_mm, 1),
                "volume_ml": round(case.volumes_ml[label], 2) if case.volumes_ml else None,
            }
            for label, bronchus in naming.segments.items()
        ],
        "tree": {
            "length_mm": round(case.tree.length_mm, 1),
            "generations": case.tree.generations,
            "branches": [
                {
                    "id": branch.id,
                    "parent": branch.parent,
                    "label": label,
                    "name": BRONCHI[label].key if label else None,
                    "generation": branch.generation,
                    "length_mm": round(branch.length_mm, 1),
                    "radius_mm": branch.radius_mm,
                    "points_ras": branch.points_ras.tolist(),
                }
                for branch, label in zip(case.tree.branches, naming.labels.tolist(), strict=True)
            ],
        },
        "automatic": {
            **({"priors": automatic.priors.to_json()} if automatic.priors.lobes else {}),
            "labels": automatic.labels.tolist(),
            "rotation": automatic.rotation.tolist(),
            "extents": {str(lobe): extent.tolist() for lobe, extent in automatic.extents.items()},
            "representatives": {str(label): branch for label, branch in automatic.representatives.items()},
            "doubts": {str(label): asdict(doubt) for label, doubt in automatic.doubts.items()},
        },
        "vessels": case.assembly
        and case.vessels
        and {
            "masks": [kind for kind in VESSEL_KINDS.values() if kind not in case.carried],
            **vessels_to_json(case.assembly, case.vessels),
        },
        # The bronchi map lacks these voxels, and undoing a removal needs them.
        "removed_voxels": flat[naming.labels[owner] == 0].tolist(),
    }


def case_from_json(data: Mapping[str, Any], masks: Mapping[str, Volume]) -> Case:
    """The inverse of `case_to_json`, given the case's label maps by kind. Maps that are not given are derived."""
    check_version(data, FORMAT_VERSION, "This case")
    data = _migrated(data)
    branches, automatic = data["tree"]["branches"], data["automatic"]
    tree = Tree.from_parents(
        [branch["parent"] for branch in branches],
        [np.array(branch["points_ras"], float) for branch in branches],
        [branch["radius_mm"] for branch in branches],
    )
    source = masks["airways"] if "airways" in masks else masks["bronchi"]
    # Slicer crops a label map that it saves, so in version 1 the largest has the case's grid.
    largest = max((mask.grid for mask in masks.values()), key=lambda grid: math.prod(grid.shape))
    grid = grid_from_json(data["grid"]) if "grid" in data else largest
    airways = Volume(np.ascontiguousarray(resample(source, grid).array != 0), grid)
    airways.array.ravel()[data["removed_voxels"]] = True
    packed = {kind: mask_from_json(entry) for kind, entry in data.get("carried", {}).items()}
    masks = {kind: resample(mask, grid) for kind, mask in {**packed, **masks}.items()}
    by_lobe: dict[str, Any] = {
        name: {n: data[name][lobe.key] for n, lobe in LOBES.items() if lobe.key in data[name]}
        for name in _BY_LOBE
    }
    doubts = {
        int(label): Doubt(
            doubt["confidence"], doubt["runner_up"], tuple((stem, name) for stem, name in doubt["renamings"])
        )
        for label, doubt in automatic["doubts"].items()
    }
    representatives = {int(label): branch for label, branch in automatic["representatives"].items()}
    extents = {int(lobe): np.array(extent) for lobe, extent in automatic["extents"].items()}
    resected = frozenset(label for label, segment in SEGMENTS.items() if segment.key in data["resected"])
    seen = data.get("fissures", {})
    case = Case(
        scan=Scan(airways, tree, masks.get("lobes")),
        automatic=Names(
            np.array(automatic["labels"]),
            np.array(automatic["rotation"]),
            representatives,
            doubts,
            extents,
            resected,
            priors=Priors.from_json(automatic.get("priors")),
        ),
        settings=Settings(**data["settings"]),
        corrections=corrections.from_json(data["corrections"]),
        models=data["models"],
        scan_warnings=tuple(data["scan_warnings"]),
        reviewed=frozenset(label for label, lobe in LOBES.items() if lobe.key in data["reviewed"]),
        fissures={label: FissureEvidence(**seen[f.key]) for label, f in FISSURES.items() if f.key in seen},
        seen_fissures=mask_from_json(data["seen_fissures"]) if data.get("seen_fissures") else None,
        displaced=mask_from_json(data["displaced"]) if data.get("displaced") else None,
        found_vessels=vessels_from_json(data["vessels"]) if data.get("vessels") else None,
        **by_lobe,
    )
    for kind in data["masks"]:
        if kind in masks and kind not in (*OWN_KINDS, *_vessel_kinds(data)):
            case = case.with_mask(kind, masks[kind])
    kinds = [kind for kind in DIVISION_KINDS if kind in data["masks"]]
    if not set(kinds) <= set(masks):
        fresh = case.divided()
        # A scene has painted borders in nodes of their own, and lays them over these.
        return replace(fresh, painted_lobes=case.painted_lobes).with_borders(
            masks, case.painted_lobes if "segments" in masks else ()
        )
    divisions = {
        lobe: {kind: masks[kind].array[region.box] * region.mask.array for kind in kinds}
        for lobe, region in case.scan.regions.items()
    }
    return replace(case, divisions=divisions)
