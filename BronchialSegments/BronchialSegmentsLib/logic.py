"""The BronchialSegments module without its panel."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import slicer

from BronchialSegmentsLib import display, records
from lungseg.bronchi.settings import Settings
from lungseg.errors import InputError
from lungseg.export.format_table import DOCUMENTS
from lungseg.extension.logic import Logic
from lungseg.extension.status import wait_cursor
from lungseg.imaging.anatomy import LOBES
from LungSegToolsLib import resected, vessel_views
from LungSegToolsLib.logic import CASE_PART, LungSegToolsLogic
from LungSegToolsLib.tasks import measure_in_ct

if TYPE_CHECKING:
    from BronchialSegmentsLib.session import Session
    from lungseg.bronchi.measures import Measure
    from lungseg.imaging.volume import Volume

_TASKS = "BronchialSegmentsLib.tasks"
_INPUTS = ("ct", "airways", "lobes", *vessel_views.KINDS)
_OPERATION, _SUPPLIED = "earlier operation", "supplied"
SETTINGS = asdict(Settings())


class BronchialSegmentsLogic(Logic):
    """In Slicer's Python console:

    logic = slicer.util.getModuleLogic("BronchialSegments")
    logic.select(getNode("CTChest")); logic.find_segments(); logic.wait()
    logic.session.correct(Swap(1, 2)); logic.export("C:/results"); logic.wait()
    """

    defaults: ClassVar = SETTINGS | {
        "view": "tree",
        "format": "results",
        "review_list": "",
        "columns": "density",
    }
    # Shared, so that the panel and a script never hold two versions of one case.
    _session: "ClassVar[Session | None]" = None

    def __init__(self) -> None:
        super().__init__()
        # The selected case's saved values, such as the choices of its plan.
        self.record = records.record_state(lambda: self.record_node or self.getParameterNode())
        self.resected = resected.Statement(lambda: self.state.node("ct") or self.state.node("airways"))

    @property
    def record_node(self) -> Any:
        return records.find_record(self.state.node("ct"), self.state.node("airways"))

    @property
    def session(self) -> "Session | None":
        """The case of the selected CT or airways, if its segments have been found."""
        node, shared = self.record_node, BronchialSegmentsLogic
        if shared._session and shared._session.node is not node:
            if shared._session.node.GetScene():
                display.hide(shared._session.record)
            shared._session = None
        if node and not shared._session:
            try:
                from BronchialSegmentsLib.session import Session

                with wait_cursor():
                    shared._session = Session(node)
            except ModuleNotFoundError as error:
                raise InputError(
                    f"This case needs {error.name}; press Update segments to install it."
                ) from error
            self._take_settings(shared._session)
            if not node.GetParameter("resected"):  # a scene from before the panels could state it
                self._state_resected(shared._session, sorted(shared._session.case.resected) or None)
        return shared._session

    def _take_settings(self, session: "Session") -> None:
        for key, value in asdict(session.case.settings).items():
            self.state[key] = value

    def _state_resected(self, session: "Session", segments: list[int] | None) -> None:
        session.record["resected"] = segments
        if segments and not self.resected[resected.KEY]:
            self.resected[resected.KEY] = resected.in_words(segments)

    def select(
        self, ct: Any = None, airways: Any = None, lobes: Any = None, arteries: Any = None, veins: Any = None
    ) -> None:
        """Choose the input. Masks that are not given are those already made for `ct`, or else are to be found.

        Vessels that LungSegTools found count only if they were edited, since a mask has lost what the network saw.
        """
        from LungSegToolsLib.results import edited_node

        record = records.find_record(ct, None)
        self.state.set_node("ct", ct)
        for role, given in (("airways", airways), ("lobes", lobes)):
            known = ct and (
                (record and record.GetNodeReference(role)) or ct.GetNodeReference(f"lungseg.{role}")
            )
            self.state.set_node(role, given or known or None)
        for role, given in (("arteries", arteries), ("veins", veins)):
            known = ct and ((record and record.GetNodeReference(role)) or edited_node(ct, role))
            self.state.set_node(role, given or known or None)

    @property
    def needs_ct(self) -> bool:
        """Whether networks have to run, as they do on any CT: at least to see its fissures."""
        return bool(self.state.node("ct"))

    def reconcile(self) -> None:
        """If the lobes are the CT's own, let an edit of its lungs reach them, as LungSegTools does."""
        ct, lobes = self.state.node("ct"), self.state.node("lobes")
        if ct and lobes and lobes is ct.GetNodeReference("lungseg.lobes"):
            from LungSegToolsLib.agreement import reconcile

            self.notices += reconcile(ct)

    def find_segments(self, then: Callable[[], object] = lambda: None) -> None:
        """Start naming the bronchi and drawing the segments. Corrections made so far are applied again."""
        from BronchialSegmentsLib.inputs import MASKS, fingerprint
        from lungseg.extension.masks import read_mask_node
        from lungseg.extension.nodes import read_volume
        from LungSegToolsLib import results

        chosen = {role: self.state.node(role) for role in _INPUTS}
        ct, session = chosen["ct"], self.session
        if ct is None and chosen["airways"] is None:
            raise InputError("Nothing is selected; select a CT, or masks of the airways and the lobes.")
        if session and session.record["corrections"] and (reason := session.inputs.displacement()):
            raise InputError(reason)  # corrections are points, which would now lie on other branches
        self.reconcile()
        stated = self.resected.segments()
        if session and self._only_restated(session, stated):
            self._restate(session, stated, then)
            return
        volume = ct and read_volume(ct, copy=False)
        masks, prints = dict.fromkeys(MASKS), {"ct": results.placement(ct)} if ct else {}
        origin: dict[str, Any] = {"models": {}, "warnings": []}
        for role in (role for role in MASKS if chosen[role]):
            if chosen[role].GetAttribute(CASE_PART) and not chosen[role].GetSaveWithScene():
                raise InputError(
                    f"The node selected as {role} only shows this case; select a mask of your own."
                )
            if ct:
                results.check_in_place(ct, chosen[role])
            masks[role] = read_mask_node(chosen[role], f"The mask selected as {role}")
            prints[role], made = fingerprint(chosen[role]), results.origin_of(chosen[role])
            origin["models"] |= {stage: name for stage, name in made["models"].items() if stage == role}
            origin["warnings"] += made["warnings"] * (role not in vessel_views.KINDS)
            if role == "lobes" and ct and made["models"].get(role, _SUPPLIED) != _SUPPLIED:
                origin["lobes_made_with"] = made.get("resected")

        def receive(found: dict[str, Any]) -> None:
            if found["lobes_are_new"]:
                earlier = chosen["lobes"].GetName()
                self.notices.append(f'The lobes were found again for that operation; "{earlier}" is hidden.')
                chosen["lobes"] = None
            self._receive(found, chosen, prints, session, stated)
            then()

        self.start_job(
            f"{_TASKS}:find_segments",
            receive,
            ct=volume,
            models=LungSegToolsLogic().models,
            origin=origin,
            corrections=session.record["corrections"] if session else [],
            settings={key: self.state[key] for key in SETTINGS},
            resected=stated,
            vessels=self._irreplaceable_vessels(session, chosen),
            **masks,
        )

    @staticmethod
    def _irreplaceable_vessels(session: "Session | None", chosen: dict[str, Any]) -> Any:
        """The case's vessels, if neither a CT nor a mask that is still in the scene would give them again."""
        if session is None or any(map(session.record.node, vessel_views.KINDS)):
            return None
        is_only_copy = chosen["ct"] is None or session.case.models.get("vessels") == _SUPPLIED
        return session.case.found_vessels if is_only_copy else None

    def _only_restated(self, session: "Session", stated: list[int] | None) -> bool:
        """Whether nothing has changed but the segments that are stated as resected, within the same lobes."""
        missing = [lobe for lobe in LOBES if lobe not in session.case.scan.regions]
        return self._changes(session) == [_OPERATION] and resected.whole_lobes(stated or ()) == missing

    def _restate(self, session: "Session", stated: list[int] | None, then: Callable[[], object]) -> None:
        from BronchialSegmentsLib.tasks import restated

        case = session.for_export()

        def receive(found: dict[str, Any]) -> None:
            chosen = {role: session.record.node(role) for role in _INPUTS}
            self._receive(found, chosen, dict(session.record["inputs"]), session, stated)
            then()

        self.start_thread("Naming the bronchi", lambda: restated(case, stated or ()), receive)

    def _receive(
        self,
        found: dict[str, Any],
        chosen: dict[str, Any],
        prints: dict[str, Any],
        session: "Session | None",
        stated: list[int] | None,
    ) -> "Session":
        from BronchialSegmentsLib.inputs import MASKS, fingerprint
        from BronchialSegmentsLib.session import Session
        from LungSegToolsLib import agreement, results

        # A node may have been deleted meanwhile, which is no reason to lose the result.
        chosen = {role: node if node and node.GetScene() else None for role, node in chosen.items()}
        case, ct, is_new = found["case"], chosen["ct"], session is None
        made = {
            "airways": case.airways,
            "lobes": case.lobes,
            "lungs": None if chosen["lobes"] else case.lungs,
        }
        made = {kind: mask for kind, mask in made.items() if mask is not None and not chosen.get(kind)}
        added = results.add_results(
            ct,
            made,
            models=case.models,
            warnings=case.scan_warnings,
            resected=stated,
            visible=False,
            placed=prints.get("ct"),
        )
        if ct and "lungs" in added:
            agreement.trust(ct)
        chosen |= {role: added[role] for role in MASKS if role in added}
        prints |= {role: fingerprint(added[role]) for role in MASKS if role in added}

        session = session or Session(records.add_record(), case)
        if (earlier := BronchialSegmentsLogic._session) and earlier.node.GetScene():
            display.hide(earlier.record)
        BronchialSegmentsLogic._session = session
        for role, node in chosen.items():
            session.record.set_node(role, node)
            self.state.set_node(role, node)
        session.record["snapshot"] = found["snapshot"]
        self._state_resected(session, stated)
        session.inputs.remember(({"ct": results.placement(ct)} if ct else {}) | prints)
        session.adopt(case)
        self._take_settings(session)
        self.state["view"] = "tree"
        display.show(session.record, "tree")
        if is_new and ct:
            results.show_ct(ct, lung_window=True)
        self.frame_case()
        return session

    def frame_case(self) -> None:
        from lungseg.extension.views import frame_nodes

        frame_nodes(*filter(None, map(self.record.node, ("bronchi", "segments"))))
        if self.session:
            from BronchialSegmentsLib.name_labels import draw_names

            draw_names(self.session.record, self.session.case)

    def open_results(
        self, folder: Path | str, *, close_current: bool = False, then: Callable[[], object] = lambda: None
    ) -> None:
        """Start opening a folder that `lungseg segments`, `lungseg batch` or this module wrote."""
        folder, current = Path(folder).absolute(), self.session

        def receive(found: dict[str, Any]) -> None:
            from lungseg.extension.nodes import add_volume

            if close_current and current:
                records.remove_case(current.record)
            ct = found["ct"] and add_volume(found["ct"], folder.name)
            session = self._receive(
                found, dict.fromkeys(_INPUTS) | {"ct": ct}, {}, None, sorted(found["case"].resected) or None
            )
            session.record["folder"], session.record["is_saved"] = str(folder), True
            session.planner.load(found["plans"])
            session.notices += found["notices"]
            if ct is None:
                slicer.util.setSliceViewerLayers(background=None)  # no other patient's CT under these masks
                session.notices.append(
                    f"The CT of this case {found['without_ct']}, so only its masks are shown."
                )
            then()

        self.start_job(f"{_TASKS}:open_results", receive, folder=folder)

    def outdated(self) -> str:
        """Why the segments no longer follow from what is selected; empty if they do."""
        session = self.session
        if session is None:
            return ""
        if reason := session.inputs.displacement():
            return reason
        try:
            listed = " and ".join(self._changes(session))
        except InputError as error:
            return str(error)
        return f"The {listed} changed; press Update segments, which keeps your corrections." if listed else ""

    def _changes(self, session: "Session") -> list[str]:
        replaced = [
            role for role in _INPUTS if self.state.node(role) not in (None, session.record.node(role))
        ]
        changed = [*replaced, *session.inputs.edited_masks()]
        changed += ["methods"] * any(self.state[k] != v for k, v in asdict(session.case.settings).items())
        changed += [_OPERATION] * (self.resected.segments() != session.record["resected"])
        return ["CT" if name == "ct" else name for name in dict.fromkeys(changed)]

    def current(self) -> "Session":
        """The session, provided that there is one and that it is up to date."""
        if self.session is None:
            raise InputError("There are no segments yet; press Find segments first.")
        if reason := self.outdated():
            raise InputError(reason)
        return self.session

    def _ct_volume(self, session: "Session") -> "Volume | None":
        from lungseg.extension.nodes import read_volume

        return session.record.node("ct") and read_volume(session.record.node("ct"), copy=False)

    def measures(self) -> "list[Measure]":
        return self.measuring()()

    def measuring(self) -> "Callable[[], list[Measure]]":
        """Read the scene now, and give the rest of `measures` as work that needs none."""
        session = self.current()
        case, ct = session.case, self._ct_volume(session)
        return lambda: measure_in_ct(case.masks(), ct, case)

    def export(
        self, folder: Path | str, format: str = "results", then: Callable[[], object] | None = None
    ) -> None:
        """Start writing "results" (what `lungseg segments` writes) or a format of `lungseg export`."""
        from lungseg.export.source import Source, read_source
        from LungSegToolsLib.results import source_of

        session, folder = self.current(), Path(folder).absolute()
        case, record, ct = session.for_export(), session.record, session.record.node("ct")
        opened = read_source(record["folder"]) if record["folder"] else None
        source = opened or Source(ct and source_of(ct))
        plans = session.planner.now(session.case) or ({} if record["planned"] else None)
        if format in DOCUMENTS and DOCUMENTS[format].needs_plan and not session.planner.names:
            raise InputError("This needs a plan; outline a lesion under Plan first.")
        # `for_export` leaves out the full-size maps that the case has cached, which are quicker to make than to send.
        common: dict[str, Any] = {
            "case": case,
            "plans": plans,
            "folder": folder,
            "ct": self._ct_volume(session),
        }
        common |= {"source": source.path, "series": source.series}
        if format != "results":
            self.start_file_job(f"{_TASKS}:export_as", format=format, **common)
            return

        def done(_: None) -> None:
            if str(folder) == record["folder"]:
                record["is_saved"] = True
            if then and session.node.GetScene():
                then()

        self.start_file_job(f"{_TASKS}:export_results", done, **common)
