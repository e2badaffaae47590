"""Making a results folder hold exactly some plans."""

from pathlib import Path

from lungseg.bronchi.case import Case
from lungseg.bronchi.planning import Plans
from lungseg.export.folder import PLAN_FILE, RESECTION_FILE, set_aside
from lungseg.export.results import write_plan, write_results
from lungseg.files.locking import opened_folder
from lungseg.imaging.volume import Volume


def write_plans(plans: Plans, case: Case, folder: Path | str, *, ct: Volume | None = None) -> None:
    """Put `plans` in place of those in `folder`. When the last one goes, a copy of it is set aside."""
    with opened_folder(folder, create=True) as folder:
        if (latest := plans.latest) is not None:
            write_plan(latest, case, folder, ct=ct)
        elif (folder / PLAN_FILE).exists():
            set_aside(folder, {PLAN_FILE})
            for name in (PLAN_FILE, RESECTION_FILE):
                (folder / name).unlink(missing_ok=True)
            write_results(case, folder, ct=ct)
