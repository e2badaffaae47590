"""A case's lesions and their plans, which follow the case and the choices in the background."""

import json
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING, Any

from BronchialSegmentsLib import lesions, plan_nodes
from BronchialSegmentsLib.plan_choices import choices_of, restore_choices, shared_choices
from lungseg.bronchi.case import Case
from lungseg.bronchi.planning import Plans, plan_resection
from lungseg.errors import InputError
from lungseg.extension import background, nodes
from lungseg.extension.state import State
from lungseg.imaging.volume import Volume

if TYPE_CHECKING:
    from lungseg.bronchi.lesion import Lesion
    from lungseg.bronchi.planning.result import Plan


@dataclass(frozen=True)
class _Made:
    case: Case
    plans: Plans
    # The chosen lesion's plan, and its masks.
    plan: "Plan | None"
    masks: dict[str, Volume]
    by_user: bool


def _entries(data: Mapping[str, Any]) -> dict[str, Any]:
    return {entry["name"]: entry for entry in [*data.get("others", []), data] if "name" in entry}


def _made_again(data: Mapping[str, Any], case: Case) -> Plans:
    """Each keeps its request as it was given, in which no margin stands for one that follows the outline."""
    plans, entries = Plans.from_json(data, case), _entries(data)
    return Plans(tuple(replace(plan, request=entries[plan.name]["request"]) for plan in plans), plans.lapsed)


def _planned(
    case: Case,
    kept: Plans | Mapping[str, Any],
    new: Mapping[str, lesions.Finding],
    chosen: str,
    choices: dict[str, Any],
) -> _Made:
    """`kept` are plans on this case, or else stored ones. The chosen plan comes last, as the exports lead with that."""
    plans = kept if isinstance(kept, Plans) else _made_again(kept, case)
    earlier, by_user = {plan.name: plan for plan in plans}, False
    for name in sorted({*earlier, *new}, key=lambda name: (name == chosen, name)):
        old = earlier.get(name)
        request = choices if name == chosen else {**(old.request if old else {}), **shared_choices(choices)}
        if old is None or name in new or request != old.request:
            try:
                lesion = old.lesion if old and name not in new else new[name]()
                made = replace(plan_resection(case, lesion, **request), request=request)
            except InputError as error:
                raise error if name == chosen else InputError(f"{name} cannot be planned. {error}") from None
            plans, by_user = plans.with_plan(made, name), True
    plans = Plans(tuple(sorted(plans, key=lambda plan: plan.name == chosen)), plans.lapsed)
    plan = next((plan for plan in plans if plan.name == chosen), None)
    return _Made(case, plans, plan, plan.masks() if plan else {}, by_user)


class Planner:
    """The record has the plans as `Plans.to_json` gives them, and the choices of the chosen lesion."""

    def __init__(self, record: State, notices: list[str]) -> None:
        self._record, self._notices = record, notices
        self._made: _Made | None = None
        self._future: Future[_Made] | None = None
        self._inputs: object = None
        # By name, outlines that have no plan yet, and those that a second click has replaced.
        self._new: dict[str, lesions.Finding] = {}
        self._replaced: dict[str, list[Lesion]] = {}
        self._node_print: list[Any] = record["lesion_print"]
        # Why there is no plan, if that is not for want of time.
        self.problem = ""
        plan_nodes.erase(record)

    @property
    def names(self) -> list[str]:
        return sorted({*self._stored(), *self._new}, key=lambda name: (len(name), name))

    @property
    def chosen(self) -> str:
        return self._record["chosen_lesion"]

    @property
    def is_working(self) -> bool:
        return self._future is not None

    @property
    def plan(self) -> "Plan | None":
        """The chosen lesion's. It is never that of other segments or choices."""
        return self._made.plan if self._made and self._inputs and not (self._future or self.problem) else None

    @property
    def can_undo(self) -> bool:
        return bool(self._replaced.get(self.chosen))

    def _stored(self) -> dict[str, Any]:
        return _entries(self._record["plans"])

    def choose(self, name: str) -> None:
        self._record["chosen_lesion"] = name
        restore_choices(self._record, self._stored().get(name, {}).get("request", {}))

    def load(self, data: Mapping[str, Any]) -> None:
        """Take the plans of a results folder."""
        self._record["plans"] = data
        if stored := self._stored():
            self._record["chosen_lesion"], self._record["planned"] = (name := list(stored)[-1]), True
            restore_choices(self._record, stored[name]["request"], shared=True)

    def add(self, lesion: "Lesion") -> None:
        self.choose(self._free_name())
        self._set(self.chosen, lambda: lesion)

    def correct(self, earlier: "Lesion", lesion: "Lesion") -> None:
        """Give the chosen lesion another outline."""
        self._replaced.setdefault(self.chosen, []).append(earlier)
        self._unlink(self.chosen)
        self._set(self.chosen, lambda: lesion)

    def undo(self) -> None:
        earlier = self._replaced[self.chosen].pop()
        self._unlink(self.chosen)
        self._set(self.chosen, lambda: earlier)

    def delete(self) -> None:
        name, record = self.chosen, self._record
        *others, latest = [entry for own, entry in self._stored().items() if own != name] or [{}]
        record["plans"], record["is_saved"] = (
            {**record["plans"], **latest, "others": others} if latest else {},
            False,
        )
        self._new.pop(name, None)
        self._replaced.pop(name, None)
        self._unlink(name)
        self._made = None
        self.choose(next(iter(self.names), ""))

    def link(self, node: Any, name: str = "") -> None:
        """Let a lesion follow a mask or a point from now on. Without a `name`, the node holds a new lesion."""
        record = self._record
        record.set_node("lesion", node)
        record["linked_lesion"] = name
        self._node_print = record["lesion_print"] = lesions.print_of(record) if name else []
        if node and not name:
            record["remove"] = ""

    def _unlink(self, name: str) -> None:
        if self._record["linked_lesion"] == name:
            self.link(None)
            nodes.remove_nodes(*map(self._record.node, ("lesion_point", "lesion_paint")))

    def _free_name(self) -> str:
        return next(name for n in count(1) if (name := f"Lesion {n}") not in self.names)

    def _set(self, name: str, finding: lesions.Finding) -> None:
        self._new[name], self._inputs = finding, None

    def _follow_node(self) -> None:
        record = self._record
        if (now := lesions.print_of(record)) and now != self._node_print:
            finding, plan = lesions.in_node(record), self._made and self._made.plan
            if not record["linked_lesion"]:
                record["linked_lesion"] = record["chosen_lesion"] = self._free_name()
            elif (
                plan
                and plan.name == record["linked_lesion"]
                and record.node("lesion") is record.node("lesion_paint")
            ):
                self._replaced.setdefault(plan.name, []).append(plan.lesion)
            self._node_print = now
            self._set(record["linked_lesion"], finding)

    def suspend(self, problem: str = "") -> None:
        """Take the plan off the views until `update` has made it again."""
        self._inputs, self._future, self.problem = None, None, problem
        plan_nodes.erase(self._record)

    def update(self, case: Case, on_end: Callable[[], object] = lambda: None) -> None:
        """Start planning again if anything has changed. Call it again after `on_end`."""
        try:
            self._follow_node()
        except InputError as error:
            self.suspend(str(error))
            return
        inputs = case, self.chosen, choices_of(self._record)
        if inputs != self._inputs:
            self.suspend()
            self._inputs = inputs
            if self.names:
                kept = self._made.plans if self._made and self._made.case is case else self._record["plans"]
                new = dict(self._new)
                self._future = background.start(lambda: _planned(case, kept, new, *inputs[1:]), on_end)
        elif self._future and self._future.done():
            self._take(self._future)

    def now(self, case: Case) -> Mapping[str, Any]:
        """Wait for the plans on `case`, and give them as plain data."""
        self.update(case)
        if self._future:
            self._take(self._future)
        if self.problem and not self._stored().get(self.chosen, {}).get("reason"):
            raise InputError(f"{self.chosen or 'The lesion'} has no plan. {self.problem}")
        return self._record["plans"]

    def _take(self, future: "Future[_Made]") -> None:
        record, self._future = self._record, None
        try:
            made = future.result()
        except InputError as error:
            self.problem = str(error)
            return
        data = json.loads(json.dumps(made.plans.to_json()))
        told = [f"{name}: {line}" for name, old in self._stored().items() for line in old.get("changes", ())]
        is_news = self._made is None or self._made.plans.notices != made.plans.notices
        self._notices += [line for line in made.plans.notices if is_news and line not in told]
        self._made, self._new = made, {}
        record["plans"], record["lesion_print"], record["planned"] = data, self._node_print, True
        if made.by_user:
            record["is_saved"] = False
        if made.plan:
            plan_nodes.draw(record, made.plan, made.masks)
        elif lapsed := self._stored().get(self.chosen):
            self.problem = lapsed["reason"]
        else:  # another outline of the same lesion has taken its place
            self.choose(next(iter(self.names), ""))
