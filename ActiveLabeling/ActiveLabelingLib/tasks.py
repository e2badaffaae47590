"""What runs in a child process, without Slicer."""

from pathlib import Path

from lungseg import progress
from lungseg.active.records import Round
from lungseg.active.rows import RoundRunningError
from lungseg.active.study import Study
from lungseg.active.trials import Trial


def add_regions(folder: Path, image: Path | str, model: Path, labels: Path, device: str) -> list[Round]:
    """Add the regions and rank them."""
    from lungseg.active import regions

    with Study(folder) as study:
        count = regions.add_regions(study, image, model, labels=labels)
    progress.note(f"Regions added: {count:,}.")
    return retrain(folder, unless_running=True, device=device)


def add_cohort(folder: Path, cohort: Path) -> list[Round]:
    """Add the chests and rank them."""
    from lungseg.active import chests

    with Study(folder) as study:
        progress.note(f"Chests added: {chests.add_cohort(study, cohort):,}.")
        return chests.update_ranking(study)


def retrain(folder: Path, *, unless_running: bool, device: str) -> list[Round]:
    from lungseg.active.rounds import RoundOptions, run_round

    with Study(folder) as study:
        try:
            return run_round(study, RoundOptions(device=device))
        except RoundRunningError:
            if unless_running:
                return []
            raise


def teach(folder: Path, device: str) -> list[Trial]:
    from lungseg.active import teaching

    with Study(folder) as study:
        return teaching.teach(study, device=device)
