"""The plans of one case, a plan for each lesion: kept as plain data, and made again when the case changes."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import count
from typing import TYPE_CHECKING, Any

from lungseg.bronchi.case.packing import mask_from_json, mask_to_json
from lungseg.bronchi.lesion import Lesion
from lungseg.bronchi.planning.result import Plan, Resection
from lungseg.bronchi.planning.search import plan_resection
from lungseg.errors import InputError
from lungseg.files import check_version
from lungseg.imaging import anatomy

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case

FORMAT_VERSION = 3
FIRST_NAME = "Lesion 1"
_MARGIN_CHANGE_MM = 2.0
_MOST_LESIONS = 50


@dataclass(frozen=True)
class Plans:
    """Never changed in place. The last plan is the one that was made most recently."""

    plans: tuple[Plan, ...] = ()
    # The records of plans that cannot be made on the case as it is, each with the `reason`. They are tried again.
    lapsed: tuple[Mapping[str, Any], ...] = ()

    def __iter__(self) -> Iterator[Plan]:
        return iter(self.plans)

    def __len__(self) -> int:
        return len(self.plans)

    def __getitem__(self, name: str) -> Plan:
        """By its name in any letter case; "2" stands for "Lesion 2"."""
        for plan in self.plans:
            if _is_named(plan.name, name):
                return plan
        known = f"choose from {', '.join(plan.name for plan in self)}" if self else "plan one first"
        raise InputError(f"This case has no plan named '{name}'; {known}.")

    @property
    def latest(self) -> Plan | None:
        """The last plan, carrying the others, as the functions that write results take it."""
        return self.carrying_others(self.plans[-1]) if self else None

    def carrying_others(self, plan: Plan) -> Plan:
        return replace(plan, others=(*self.lapsed, *(_record(other) for other in self if other is not plan)))

    @property
    def notices(self) -> list[str]:
        """What changed when the plans were made again, and which could not be."""
        return [
            *(f"{plan.name}: {change}" for plan in self for change in plan.changes),
            *(f"{old['name']}: the plan could not be made again. {old['reason']}" for old in self.lapsed),
        ]

    def with_plan(self, plan: Plan, name: str = "") -> "Plans":
        """With `plan` in place of that of this `name`, or else of the same lesion; else as a new lesion's."""
        name = " ".join((name or plan.name).split())
        same = [old for old in self if _is_named(old.name, name)] or [
            old for old in self if old.lesion.overlaps(plan.lesion)
        ]
        if same and (not name or _is_named(same[0].name, name)):
            name = same[0].name
        taken = [*(old.name for old in self), *(old["name"] for old in self.lapsed)]
        name = name or next(free for n in count(1) if (free := f"Lesion {n}") not in taken)
        rest = [old for old in self if not same or old is not same[0]]
        if len(rest) >= _MOST_LESIONS:
            raise InputError(f"A case holds at most {_MOST_LESIONS} lesions; delete a plan first.")
        lapsed = tuple(old for old in self.lapsed if not _is_named(old["name"], name))
        return Plans((*rest, replace(plan, name=name, others=None)), lapsed)

    def without(self, name: str) -> "Plans":
        lapsed = tuple(old for old in self.lapsed if not _is_named(old["name"], name))
        gone = self[name] if lapsed == self.lapsed else None
        return Plans(tuple(plan for plan in self if plan is not gone), lapsed)

    def on(self, case: "Case") -> "Plans":
        """The same lesions and choices, planned on `case`. Each plan's `changes` say how it differs."""
        return Plans.from_json(self.to_json(), case)

    def to_json(self) -> dict[str, Any]:
        """The latest plan's record, with the rest as `others`; docs/planning.md describes it."""
        *others, latest = [*self.lapsed, *map(_record, self)] or [{}]
        return {"format_version": FORMAT_VERSION, **latest, "others": others}

    @classmethod
    def from_json(cls, data: Mapping[str, Any], case: "Case") -> "Plans":
        """The plans in `data`, made again on `case`."""
        plans, lapsed = [], []
        for record in _records(data):
            try:
                plans.append(_made_again(record, case))
            except InputError as error:
                lapsed.append(record | {"reason": str(error)})
        return cls(tuple(plans), tuple(lapsed))


def lesions_in(data: Mapping[str, Any]) -> list[tuple[str, Lesion, dict[str, Any]]]:
    """The name, the lesion and the options of each plan in what `Plans.to_json` gave, without planning."""
    return [(record["name"], _lesion(record), dict(record["request"])) for record in _records(data)]


def _records(data: Mapping[str, Any]) -> list[dict[str, Any]]:
    check_version(data, FORMAT_VERSION, "The plan")
    latest = {
        key: value for key, value in data.items() if key not in ("format_version", "others", "scan_warnings")
    }
    return [{"name": FIRST_NAME, **record} for record in (*data.get("others", []), latest) if record]


def _is_named(name: str, typed: str) -> bool:
    return name.casefold() in (typed.strip().casefold(), f"lesion {typed.strip()}")


def _lesion(record: Mapping[str, Any]) -> Lesion:
    stored = record["lesion"]
    mask = mask_from_json(stored["mask"])
    return Lesion(
        mask.like(mask.array != 0),
        stored["diameter_mm"],
        stored["parts"],
        stored.get("solid_share"),
        stored.get("solid_mm"),
        tuple(stored.get("doubts", ())),
    )


def _made_again(record: Mapping[str, Any], case: "Case") -> Plan:
    lesion, request = _lesion(record), record["request"]
    try:
        plan, changes = plan_resection(case, lesion, **request), []
    except InputError:
        plan = plan_resection(case, lesion, **request | {"remove": []})
        changes = [f"Your choice of {', '.join(request['remove'])} no longer fits, so this is the proposal."]
        plan = replace(plan, request=request)
    changes += _differences(record, plan)
    return replace(plan, name=str(record["name"]), changes=tuple(changes or record.get("changes", ())))


def _differences(old: Mapping[str, Any], plan: Plan) -> Iterator[str]:
    before, now = old["chosen"], plan.chosen
    if before["name"] != now.name:
        yield f"The plan has changed: it removes {now.name}, no longer {before['name']}."
        return
    if now.margin_mm is not None and abs(now.margin_mm - (before["margin_mm"] or 0)) >= _MARGIN_CHANGE_MM:
        yield f"The margin has changed from {int(before['margin_mm'] or 0)} mm to {now.margin_text}."
    was, divided = sorted(cut["name"] for cut in old.get("cuts", ())), sorted(cut.name for cut in plan.cuts)
    if "cuts" in old and was != divided:
        yield f"What is divided has changed; it was {', '.join(was) or 'nothing'}."


def _record(plan: Plan) -> dict[str, Any]:
    table, lesion, wedge = anatomy.TABLES[plan.kind], plan.lesion, plan.wedge

    def described(option: Resection) -> dict[str, object]:
        return asdict(option) | {
            "left_by_count": option.left_by_count,
            "meets_target": plan.meets_target(option),
        }

    def after(before: float | None) -> dict[str, float] | None:
        shares = {"before": 1, "by_volume": plan.chosen.left_by_volume, "by_count": plan.chosen.left_by_count}
        return None if before is None else {name: before * share for name, share in shares.items()}

    return {
        "name": plan.name or FIRST_NAME,
        "lesion": {
            "centre_ras": lesion.centre_ras.tolist(),
            "lies_in": {table[label].key: share for label, share in plan.location.items()},
            **{
                field: getattr(lesion, field)
                for field in (
                    "diameter_mm",
                    "axial_mm",
                    "volume_ml",
                    "solid_share",
                    "solid_mm",
                    "parts",
                    "doubts",
                )
            },
            "mask": mask_to_json(lesion.mask),
        },
        "kind": plan.kind,
        "target_margin_mm": plan.target_mm,
        "chosen": described(plan.chosen),
        "options": [described(option) for option in plan.options],
        "wedge": wedge
        and {
            field: getattr(wedge, field)
            for field in (
                "depth_mm",
                "staple_depth_mm",
                "pleura_ras",
                "volume_ml",
                "needs_marking",
                "objection",
            )
        },
        "cuts": [asdict(cut) for cut in plan.cuts],
        "kept_veins": [asdict(vein) for vein in plan.kept_veins],
        "blocked": plan.blocked,
        "fev1": after(plan.fev1),
        "dlco": after(plan.dlco),
        "warnings": plan.warnings,
        "changes": plan.changes,
        "request": dict(plan.request),
    }
