"""Segmenting every scan in a folder."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lungseg import progress
from lungseg.chest.stage_table import STAGES
from lungseg.chest.stages import Models
from lungseg.cluster import map_items
from lungseg.cohort.ledger import CASES_FOLDER, Entry, Ledger
from lungseg.cohort.matching import enter_scans, remember_place
from lungseg.cohort.review import REVIEW_FILE, write_tables
from lungseg.cohort.scans import Scan, find_scans
from lungseg.cohort.summary import TABLE_FILE, Summary, summarise
from lungseg.cohort.worker import Job, run_job
from lungseg.files import check_writable
from lungseg.files.locking import opened_folder
from lungseg.networks import taught

# The tables are rewritten as cases finish, but a cluster finishes them faster than a long table is written.
_TABLE_INTERVAL_S, _TABLE_TIME_SHARE = 30, 0.02


@dataclass(frozen=True)
class Outcome:
    done: int
    failed: int
    to_review: int
    table: Path
    review_list: Path


def run_batch(
    folder: Path | str,
    output: Path | str,
    *,
    scheduler: str | None = None,
    subsegments: bool = False,
    models: Mapping[str, str] | None = None,
    device: str = "auto",
) -> Outcome:
    """Segment the scans below `folder` that `output` lacks, then tabulate all of its cases.

    `models` names a model for any of "lungs", "lobes" and "airways". With the address of a dask `scheduler`,
    its workers must see both folders at the same paths.
    """
    folder, output = Path(folder).resolve(), Path(output).resolve()
    check_writable(output)
    # Settled once, so that every worker and every later run uses the same models.
    chosen = {stage: Models(**models or {}).chosen(stage) for stage in STAGES}
    options = {f"{stage} model": Path(name).name for stage, name in chosen.items()}
    options["naming costs"] = taught.parts_in_use().get("names", "builtin")
    with opened_folder(output, create=True, wait=False):
        ledger = Ledger.open(output)
        ledger.require(options | {"subsegments": "on" if subsegments else "off"})
        scans = enter_scans(ledger, find_scans(folder, skip=output / CASES_FOLDER))
        ledger.save_key()
        ledger.save()
        if not all(entry.is_neutral for entry in ledger.entries):
            progress.note(
                "Some cases are named after their paths; before you share them, run lungseg upgrade."
            )
        jobs = {
            entry: Job.of(scan, ledger.case_folder(entry), chosen, device, subsegments)
            for entry, scan in scans.items()
            if not ledger.has_results(entry)
        }
        progress.note(f"{len(scans)} scans, of which {len(scans) - len(jobs)} are already done.")
        return _run(ledger, scans, jobs, scheduler)


def _run(
    ledger: Ledger, scans: Mapping[Entry, Scan], jobs: Mapping[Entry, Job], scheduler: str | None
) -> Outcome:
    def summary_of(entry: Entry) -> Summary:
        if entry in scans:
            remember_place(ledger.case_folder(entry), scans[entry])
        return summarise(ledger.case_folder(entry))

    output, entry_of = ledger.folder, {job.folder: entry for entry, job in jobs.items()}
    summaries = {entry: summary_of(entry) for entry in ledger.entries if ledger.has_results(entry)}
    summaries |= {entry: Summary(entry.name, "waiting") for entry in jobs}
    due = time.monotonic()
    try:
        for job, failure in map_items(
            run_job, list(jobs.values()), scheduler=scheduler, stage="Segmenting scans"
        ):
            entry = entry_of[job.folder]
            entry.done = not failure
            if failure:
                message = scans[entry].without_names(failure, [Path(job.folder)])
                summaries[entry] = Summary(entry.name, "failed", message)
            else:
                with suppress(PermissionError):
                    ledger.save()
                summaries[entry] = summary_of(entry)
            if (start := time.monotonic()) >= due:
                # Windows locks a table that is open in a spreadsheet, which must not stop a night's work.
                with suppress(PermissionError):
                    write_tables(output, summaries.values())
                due = start + max(_TABLE_INTERVAL_S, (time.monotonic() - start) / _TABLE_TIME_SHARE)
    finally:
        ledger.save()
        to_review = write_tables(output, summaries.values())
    done = sum(summary.status == "done" for summary in summaries.values())
    return Outcome(done, len(summaries) - done, to_review, output / TABLE_FILE, output / REVIEW_FILE)
