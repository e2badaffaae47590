"""Commands that start from a lesion: the resection plan and the bronchoscope's route."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lungseg import progress
from lungseg.cli.clinical import MovedCT, SeriesOfCT, parse_point
from lungseg.cli.options import Results
from lungseg.cli.theatre_text import plan_text, routes_text
from lungseg.errors import InputError

if TYPE_CHECKING:
    from lungseg.bronchi.case import Case
    from lungseg.bronchi.lesion import Lesion
    from lungseg.bronchi.planning import Plans
    from lungseg.bronchi.planning.result import Plan
    from lungseg.imaging.volume import Volume

app = typer.Typer()

_HOW_TO_GIVE = "Give the lesion either as --point R,A,S, with --diameter MM for a ball, or as --lesion MASK."
Point = Annotated[str | None, typer.Option(metavar="R,A,S", help="A point in the lesion, in RAS mm.")]
Mask = Annotated[Path | None, typer.Option("--lesion", metavar="MASK", help="Or a mask of the lesion.")]
Diameter = Annotated[
    float | None, typer.Option(help="Take a ball of this many mm at --point, not an outline.")
]
Name = Annotated[str | None, typer.Option(help="The lesion's name; alone, a lesion that was planned before.")]
Insist = Annotated[
    bool, typer.Option("--insist", help="Outline it even if it looks like a vessel or chest wall.")
]


@app.command()
def plan(
    folder: Results,
    point: Point = None,
    lesion: Mask = None,
    diameter: Diameter = None,
    correct: Annotated[
        list[str] | None,
        typer.Option(metavar="R,A,S", help="A second click: adds to the outline, or cuts off a part of it."),
    ] = None,
    insist: Insist = False,
    name: Name = None,
    delete: Annotated[
        str | None, typer.Option(metavar="NAME", help="Delete this lesion and its plan.")
    ] = None,
    margin: Annotated[
        float | None, typer.Option(help="The target in mm. [default: the diameter, up to 20]")
    ] = None,
    subsegments: Annotated[bool, typer.Option("--subsegments", help="Remove subsegments.")] = False,
    remove: Annotated[
        list[str] | None, typer.Option(help="Your own choice, such as RS1,RS2a or RUL or wedge.")
    ] = None,
    blocked: Annotated[
        list[str] | None, typer.Option(help="Segments or lobes that do not ventilate.")
    ] = None,
    across_fissures: Annotated[
        bool, typer.Option("--across-fissures", help="Carry the margin into the next lobe.")
    ] = False,
    fev1: Annotated[float | None, typer.Option(help="FEV1 before surgery, in any unit.")] = None,
    dlco: Annotated[float | None, typer.Option(help="DLCO before surgery, in any unit.")] = None,
    ct: MovedCT = None,
    series: SeriesOfCT = None,
) -> None:
    """Plan a resection: the operation, its margin, what to divide and keep, and the lung function left.

    Without a lesion, show the plans that DIR holds.
    """
    clicks = [parse_point(text) for text in correct or ()]
    given = _given_lesion(lesion, point, diameter)
    options = {
        "margin_mm": margin,
        "subsegments": subsegments or None,
        "remove": remove,
        "blocked": blocked,
        "across_fissures": across_fissures or None,
        "fev1": fev1,
        "dlco": dlco,
    }
    request: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    if delete and (given is not None or request or clicks):
        raise InputError("Give --delete on its own, and plan afterwards.")

    from lungseg.bronchi.case_file import read_case
    from lungseg.bronchi.lesion import NoLesion, correct_outline
    from lungseg.bronchi.planning import plan_resection
    from lungseg.export.kept_plans import write_plans
    from lungseg.export.plan_file import read_plans, readable_plans
    from lungseg.files.locking import opened_folder

    # A run into the same folder waits, so that the plan is of the segments that it is written beside.
    with opened_folder(folder):
        case = read_case(folder)
        plans = read_plans(folder, case) if given is None else readable_plans(folder, case)
        if delete:
            plans = plans.without(delete)
            write_plans(plans, case, folder, ct=_scan(folder, ct, series))
            print(f"Plans left: {', '.join(kept.name for kept in plans) or 'none'}.")
            return
        if given is None and not request and not clicks and len(plans) > 1 and not name:
            shown = list(plans)
        elif given is None and not request and not clicks:
            shown = [_kept(plans, name)]
        else:
            scan = _scan(folder, ct, series, is_needed=bool(clicks) or isinstance(given, tuple))
            if given is None:
                earlier = _kept(plans, name)
                target, name, request = earlier.lesion, earlier.name, {**earlier.request, **request}
            else:
                try:
                    target = _measured(given, scan, case, insist, is_ball=diameter is not None)
                except NoLesion as nothing:
                    other = "add --insist" if nothing.may_insist else "give its --diameter"
                    raise InputError(f"{str(nothing).rstrip('.')}, or {other}.") from nothing
            for click in clicks:
                assert scan is not None
                target = correct_outline(scan, target, click)
            plans = plans.with_plan(plan_resection(case, target, **request), name or "")
            write_plans(plans, case, folder, ct=scan)
            shown = [plans.plans[-1]]
    for warning in case.scan_warnings:
        progress.note(f"Warning: {warning}")
    print(*map(plan_text, shown), sep="\n\n\n")


@app.command()
def route(
    folder: Results,
    point: Point = None,
    lesion: Mask = None,
    diameter: Diameter = None,
    insist: Insist = False,
    name: Name = None,
    scope: Annotated[float, typer.Option(metavar="MM", help="The bronchoscope's outer diameter.")] = 4.0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.pdf", help="Also the view down each fork.")
    ] = None,
    ct: MovedCT = None,
    series: SeriesOfCT = None,
) -> None:
    """Find up to three routes to a lesion for a bronchoscope."""
    given = _given_lesion(lesion, point, diameter)

    from lungseg.bronchi.case_file import read_case
    from lungseg.bronchi.lesion import Lesion, NoLesion
    from lungseg.bronchi.routes import find_routes
    from lungseg.export.plan_file import read_plans

    case = read_case(folder)
    if given is None:
        target = _kept(read_plans(folder, case), name).lesion
    elif isinstance(given, tuple):
        scan = _scan(folder, ct, series, without="The route leads to the point itself.")
        target = Lesion.ball(given, 1)
        try:
            target = target if scan is None else _measured(given, scan, case, insist)
        except NoLesion as nothing:
            progress.note(
                f"Warning: no lesion is there, since {nothing.reason}. The route leads to the point itself."
            )
    else:
        target = given
    routes = find_routes(case, target, scope_mm=scope)
    if output is not None:
        from lungseg.export.fork_views import write_route_pages

        write_route_pages(case, routes, output)
    for warning in (*case.scan_warnings, *target.doubts):
        progress.note(f"Warning: {warning}")
    print(routes_text(routes, target))
    if output is None:
        progress.note("Add -o routes.pdf for the view down each fork.")


def _given_lesion(
    mask: Path | None, point: str | None, diameter_mm: float | None
) -> "Lesion | tuple[float, float, float] | None":
    """A lesion, a point at which to outline one, or nothing."""
    if (mask is not None and point is not None) or (diameter_mm is not None and point is None):
        raise InputError(_HOW_TO_GIVE)
    from lungseg.bronchi.lesion import Lesion
    from lungseg.imaging.masks import read_mask

    if point is not None:
        return parse_point(point) if diameter_mm is None else Lesion.ball(parse_point(point), diameter_mm)
    return None if mask is None else Lesion.from_mask(read_mask(mask))


def _measured(
    given: "Lesion | tuple[float, float, float]",
    ct: "Volume | None",
    case: "Case",
    insist: bool,
    *,
    is_ball: bool = False,
) -> "Lesion":
    from lungseg.bronchi.lesion import outline_lesion, with_density

    if isinstance(given, tuple):
        assert ct is not None
        return outline_lesion(ct, given, lungs=case.lungs, insist=insist)
    return given if ct is None or is_ball else with_density(given, ct)


def _kept(plans: "Plans", name: str | None) -> "Plan":
    if name:
        return plans[name]
    if len(plans) > 1:
        raise InputError(f"Say which lesion with --name: {', '.join(kept.name for kept in plans)}.")
    if not plans:
        raise InputError(" ".join([*plans.notices, _HOW_TO_GIVE]))
    return plans.plans[0]


def _scan(
    folder: Path,
    ct: Path | None,
    series: str | None,
    *,
    is_needed: bool = False,
    without: str = "The plan is pictured without the CT.",
) -> "Volume | None":
    from lungseg.export.source import find_source

    source = find_source(folder, ct, series)
    try:
        return source.read()
    except InputError as error:
        if ct is not None or is_needed:
            raise
        progress.note(f"{without} {error}")
        return None
