"""A new run into a folder that people have worked on: their work is applied again."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lungseg import progress
from lungseg.bronchi.case import Case
from lungseg.bronchi.case.own_vessels import SUPPLIED
from lungseg.bronchi.case.patient import lobe_volumes_ml
from lungseg.bronchi.case_file import CASE_FILE, DAMAGE, read_case, read_description
from lungseg.bronchi.corrections import Correction, read_corrections
from lungseg.bronchi.names.branch_labels import whole_lobes
from lungseg.errors import InputError
from lungseg.export.folder import Earlier, earlier_results, edited_masks, work_in
from lungseg.export.results import write_results
from lungseg.export.source import open_ct
from lungseg.files.locking import opened_folder
from lungseg.imaging.anatomy import LOBES, SEGMENTS, lobes_of
from lungseg.imaging.resample import resample
from lungseg.imaging.volume import Volume

if TYPE_CHECKING:
    from lungseg.imaging.dicom.series import Series

# Another computer moves a few voxels of a border; a name that changes moves a tenth of its lobe or more.
_SAME_SEGMENTS = 0.98
_SAME_LOBE_ML = 0.05


def write_rerun(
    case: Case,
    folder: Path | str,
    *,
    ct: Volume | None = None,
    source: Path | str | None = None,
    series: "str | Series | None" = None,
    corrections: Sequence[Correction] | None = None,
    replace_other: bool = False,
    keep_resected: bool = True,
) -> Case:
    """`write_results` for `case` with the work that `folder` holds on the same scan. Returns what was written.

    `corrections`, or else the case's own if it has any, take the place of the folder's.
    """
    if corrections is None and case.corrections:
        corrections = case.corrections
    with opened_folder(folder, create=True) as folder:
        if corrections is not None:
            case = _corrected(case, corrections)
        is_same = earlier_results(folder, ct, case, replace_other=replace_other) is Earlier.SAME_SCAN
        if is_same and (folder / CASE_FILE).is_file() and (work_in(folder) or edited_masks(folder)):
            case = _with_work_of(folder, case, corrections, keep_resected)
        write_results(case, folder, ct=ct, source=source, series=series, replace_other=replace_other)
    return case


def resected_in(folder: Path) -> list[str] | None:
    """The segments that the results in `folder` take as resected, if any."""
    try:
        with opened_folder(folder) as opened:
            return read_description(opened)["resected"] or None
    except (OSError, *DAMAGE):
        return None


def take_in_edits(folder: Path) -> None:
    """Bring the tables and the report of a case up to date with what has been painted in its files."""
    with opened_folder(folder):
        if edited_masks(folder, surely=True):
            try:
                ct = open_ct(folder)
            except InputError:
                ct = None
            write_results(read_case(folder), folder, ct=ct)


def _corrected(case: Case, corrections: Sequence[Correction]) -> Case:
    return case if tuple(corrections) == case.corrections else case.with_corrections(corrections)


def _with_work_of(
    folder: Path, case: Case, corrections: Sequence[Correction] | None, keep_resected: bool
) -> Case:
    try:
        earlier = read_case(folder)
    except InputError as error:
        progress.note(f"Warning: the earlier results cannot be opened whole. {error}")
        try:
            return case if corrections is not None else _corrected(case, read_corrections(folder / CASE_FILE))
        except InputError:
            return case
    if corrections is not None:
        if dropped := sum(old not in corrections for old in earlier.corrections):
            progress.note(f"Warning: the corrections given leave out {dropped} that this folder had.")
        # This takes the review and the paint from each lobe whose names change.
        earlier = _corrected(earlier, corrections)
    if earlier.models.get("vessels") == SUPPLIED != case.models.get("vessels") and case.grid.matches(
        earlier.grid
    ):
        # A person brought or painted them.
        case = replace(case.with_vessels(earlier.found_vessels), models={**case.models, "vessels": SUPPLIED})
    case = _with_outlines(_corrected(case, earlier.corrections), earlier)
    # A whole lobe cannot be taken out of finished lobes; `resected_in` gives it to the next run beforehand.
    whole = whole_lobes(earlier.resected)
    parts = {label for label in earlier.resected if SEGMENTS[label].lobe not in whole}
    if keep_resected and parts - case.resected:
        case = case.with_resected(parts | case.resected)
    for kind in earlier.carried.keys() - case.carried.keys():
        case = case.with_mask(kind, earlier.carried[kind])
    for lobe, name in earlier.painted_lobes.items():
        case = case.with_borders(earlier.masks(), [lobe], by=name)
    for lobe in sorted(earlier.reviewed):
        if _has_same_names(case, earlier, lobe):
            case = case.with_review(lobe, True, by=earlier.reviewers.get(lobe, ""))
        else:
            progress.note(f"Warning: the {LOBES[lobe].name} has changed since its review; review it again.")
    if case.corrections or case.reviewed or case.corrected_lobes or case.painted_lobes:
        progress.note("The corrections and reviews in that folder were applied again.")
    return case


def _with_outlines(case: Case, earlier: Case) -> Case:
    """Each lung in which a person corrected the lobes stays as they left it, unless they now bring other lobes."""
    if not earlier.corrected_lobes or case.lobes is None or earlier.lobes is None:
        return case
    now_ml = lobe_volumes_ml(case.volumes_ml)
    if case.models.get("lobes") == SUPPLIED and not any(
        all(abs(now_ml[lobe] - known.get(lobe, 0.0)) < _SAME_LOBE_ML for lobe in LOBES)
        for known in (earlier.uncorrected_ml, lobe_volumes_ml(earlier.volumes_ml))
    ):
        progress.note("Warning: the lobes given take the place of those that were corrected in this folder.")
        return case
    kept = [lobe for side in {LOBES[n].side for n in earlier.corrected_lobes} for lobe in lobes_of(side)]
    is_kept = np.isin(np.arange(256), kept)
    theirs, lobes = resample(earlier.lobes, case.grid).array, case.lobes.array.copy()
    lobes[is_kept[lobes]] = 0
    np.copyto(lobes, theirs, where=is_kept[theirs])
    case = case.with_lobes(case.lobes.like(lobes))
    return replace(case, corrected_lobes=earlier.corrected_lobes, uncorrected_ml=now_ml)


def _has_same_names(case: Case, earlier: Case, lobe: int) -> bool:
    if lobe in case.divisions and earlier.segments is not None:
        now = case.divisions[lobe]["segments"]
        before = resample(earlier.segments, case.scan.regions[lobe].mask.grid).array
    else:
        mine = case.naming.names.in_lobe(lobe)[case.tree.samples[1]]
        now = case.naming.labels[case.tree.samples[1][mine]]
        before = earlier.naming.labels[earlier.tree.owners(case.tree.samples[0][mine])]
    return bool(np.count_nonzero((now == before) & (now > 0)) >= _SAME_SEGMENTS * np.count_nonzero(now))
