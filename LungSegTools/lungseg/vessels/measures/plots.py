"""The figures of a measured mask."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lungseg.vessels.classes import CLASSES
from lungseg.vessels.measures.columns import Columns

_BINS = 30


def _colours(names: list[str]) -> dict[str, str]:
    known = {each.name: "#{:02x}{:02x}{:02x}".format(*each.colour) for each in CLASSES.values()}
    return {name: known.get(name, f"C{number}") for number, name in enumerate(names)}


def _finished(figure: Figure, names: list[str]) -> Figure:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    if len(names) > 1:
        for text in figure.axes[0].legend(frameon=False).get_texts():
            text.set_parse_math(False)
    return figure


def distributions(names: list[str], branches: Columns, radii: Columns) -> Figure:
    figure = Figure(figsize=(11, 6.4), layout="constrained")
    (radius, *others), (*more, orders) = figure.subplots(2, 3)
    titles = {
        "length_um": "Branch length (µm)",
        "tortuosity": "Tortuosity (length / chord)",
        "flattening": "Flattening (0 is round)",
        "branching_angle_deg": "Angle to the parent (degrees)",
    }
    for name, colour in _colours(names).items():
        look = {"color": colour, "fill": True, "alpha": 1 if len(names) == 1 else 0.55}
        own, bins = branches["class"] == name, radii["class"] == name
        edges = [*radii["radius_from_um"][bins], radii["radius_to_um"][-1]]
        radius.stairs(radii["length_mm"][bins], edges, label=name, **look)
        for axes, (column, title) in zip([*others, *more], titles.items(), strict=True):
            known = np.isfinite(values := branches[column].round(6))
            axes.stairs(
                *np.histogram(values[known & own], np.histogram_bin_edges(values[known], _BINS)), **look
            )
            axes.set(xlabel=title, ylabel="Branches")
        own &= branches["strahler_order"] > 0
        orders.plot(
            branches["strahler_order"][own], branches["radius_um"][own], "_", color=colour, markersize=14
        )
    radius.set(xlabel="Radius (µm)", ylabel="Length (mm)")
    orders.set(xlabel="Strahler order", ylabel="Radius (µm)")
    orders.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _finished(figure, names)


def murray(names: list[str], forks: Columns) -> Figure:
    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.subplots()
    parent, children = forks["parent_radius_cubed_um3"], forks["children_radii_cubed_um3"]
    for name, colour in _colours(names).items():
        own = forks["class"] == name
        axes.plot(parent[own], children[own], "o", color=colour, markersize=4, alpha=0.6, label=name)
    low, high = np.log10(np.percentile([*parent, *children] or [1], (0, 100)))
    ends = 10 ** np.array([np.floor(low - 0.1), np.ceil(high + 0.1)])
    axes.loglog(ends, ends, color="grey", linewidth=1)
    axes.tick_params(which="minor", labelbottom=False, labelleft=False)
    axes.set(xlabel="Parent's radius³ (µm³)", ylabel="Sum of the children's radii³ (µm³)")
    axes.set_title("Forks on the line obey Murray's law" if len(parent) else "There is no fork")
    return _finished(figure, names)
