"""What the readings of a case come to: a label, a wait for another reader, or a dispute."""

from collections.abc import Sequence

from lungseg.active.database import Database
from lungseg.active.records import Reading
from lungseg.active.schema import IMPORTED
from lungseg.active.settings import CANNOT_TELL, Kind, Settings


def readings_of(database: Database, case_id: int) -> list[Reading]:
    """Each person's latest reading and latest adjudication that stand, the oldest first."""
    rows = database.run(
        """SELECT annotator, label, comment, adjudication FROM labels WHERE id IN (
            SELECT max(id) FROM labels WHERE case_id = ? AND undone_at IS NULL GROUP BY annotator, adjudication)
        ORDER BY id""",
        case_id,
    )
    return [Reading(name, label, comment, bool(final)) for name, label, comment, final in rows]


def outcome(readings: Sequence[Reading], needed: int) -> tuple[str | None, str | None, bool]:
    """The label, who gave it, and whether the case is disputed.

    An adjudication stands above all readings. A label that came with the table needs no second reading.
    """
    if decisions := [reading for reading in readings if reading.adjudication]:
        return decisions[-1].label, f"{decisions[-1].annotator} (adjudicated)", False
    names = [reading.annotator for reading in readings]
    if not readings or (len(readings) < needed and IMPORTED not in names):
        return None, None, False
    labels = {reading.label for reading in readings}
    # One person's doubt asks for another's opinion.
    if len(labels) > 1 or (labels == {CANNOT_TELL} and len(readings) == 1):
        return None, None, True
    return labels.pop(), " and ".join(names), False


def settle(database: Database, settings: Settings, case_id: int) -> None:
    """Bring a case's row up to date with its readings."""
    kind, is_test = database.run("SELECT kind, is_test FROM cases WHERE id = ?", case_id)[0]
    readings = readings_of(database, case_id)
    needed = settings.readers_of(case_id, is_test) if Kind(kind).is_classified else 1
    label, labelled_by, disputed = outcome(readings, needed)
    if disputed and CANNOT_TELL in settings.classes and len(readings) == 1:
        label, labelled_by, disputed = readings[0].label, readings[0].annotator, False
    database.run(
        "UPDATE cases SET label = ?, labelled_by = ?, disputed = ?, readings = ? WHERE id = ?",
        *(label, labelled_by, disputed, len(readings), case_id),
    )
