"""Plans and routes as text for the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lungseg.bronchi.lesion import Lesion
    from lungseg.bronchi.planning.result import Plan
    from lungseg.bronchi.routes import Route


def plan_text(plan: "Plan") -> str:
    from lungseg.bronchi.planning.cuts import CUT_COLUMNS
    from lungseg.bronchi.planning.result import OPTION_COLUMNS

    blocks = [_aligned([("Name", plan.name), *plan.summary()])]
    for title, cuts in (("Divide", plan.cuts), ("Keep", plan.kept_veins)):
        if cuts:
            header = CUT_COLUMNS[0], title, *CUT_COLUMNS[2:], "R,A,S"
            rows = [(*cut.cells(), ",".join(f"{x:.0f}" for x in cut.point_ras)) for cut in cuts]
            blocks.append(_aligned([header, *rows]))
    blocks += [
        _aligned([OPTION_COLUMNS, *(option.cells() for option in plan.options)]),
        "\n".join(plan.warnings),
    ]
    return "\n\n".join(filter(None, blocks))


def routes_text(routes: Sequence["Route"], lesion: "Lesion") -> str:
    from lungseg.bronchi.routes.route import FORK_COLUMNS

    blocks = [f"Target: {lesion.description if lesion.diameter_mm > 1 else 'a point'}"]
    for number, route in enumerate(routes, 1):
        blocks += [
            f"Route {number} of {len(routes)}: {route.name}\n{_aligned(route.summary())}",
            _aligned([FORK_COLUMNS, *(fork.cells() for fork in route.forks)]),
            "\n".join(route.warnings),
        ]
    return "\n\n".join(filter(None, blocks))


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
