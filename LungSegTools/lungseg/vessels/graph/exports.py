"""The graph in the formats of other programs: Amira, SWC, VTK and GraphML."""

import base64
from collections.abc import Mapping
from pathlib import Path

import networkx as nx
import numpy as np

from lungseg.vessels.graph.branch import Section
from lungseg.vessels.graph.ordering import Graph

# SWC gives types 1 to 4 to the parts of a neuron, and leaves those from 5 up to its users.
_FIRST_SWC_TYPE = 5


def _by_branch(graph: Graph) -> dict[str, np.ndarray]:
    return {
        "branch": np.arange(len(graph.branches)) + 1,
        "label": np.array([branch.label for branch in graph.branches], int),
        "strahler": graph.strahler,
        "generation": graph.generation,
    }


def _by_point(graph: Graph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How many points each branch has, and all of the points and their values."""
    return (
        np.array([len(branch.points_um) for branch in graph.branches], int),
        np.concatenate([np.empty((0, 3)), *(branch.points_um for branch in graph.branches)]),
        np.concatenate([np.empty((0, len(Section))), *(branch.values for branch in graph.branches)]),
    )


def _lines(array: np.ndarray, form: str) -> str:
    columns = array.shape[1] if array.ndim > 1 else 1
    return (" ".join([form] * columns) + "\n") * len(array) % tuple(array.ravel().tolist())


def write_amira(graph: Graph, path: Path) -> None:
    """An ASCII spatial graph in micrometres, whose thickness is a radius."""
    counts, points, values = _by_point(graph)
    fields = {
        "VERTEX { float[3] VertexCoordinates }": graph.nodes_um,
        "EDGE { int[2] EdgeConnectivity }": graph.ends,
        "EDGE { int NumEdgePoints }": counts,
        "POINT { float[3] EdgePointCoordinates }": points,
        "POINT { float thickness }": values[:, Section.PERIMETER_RADIUS],
        **{f"EDGE {{ int {name} }}": array for name, array in _by_branch(graph).items()},
    }
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write("# AmiraMesh 3D ASCII 2.0\n\n\n")
        file.write(
            f"define VERTEX {len(graph.nodes_um)}\ndefine EDGE {len(counts)}\ndefine POINT {len(points)}\n\n"
        )
        file.write('Parameters {\n    ContentType "HxSpatialGraph"\n}\n\n')
        file.writelines(f"{field} @{number}\n" for number, field in enumerate(fields, 1))
        file.write("\n# Data section follows\n")
        for number, (field, array) in enumerate(fields.items(), 1):
            file.write(f"@{number}\n{_lines(array, '%.4f' if 'float' in field else '%d')}\n")


def write_swc(graph: Graph, path: Path) -> None:
    """In micrometres. SWC holds no loops, so a branch that closes one ends on a copy of its node."""
    types = {label: _FIRST_SWC_TYPE + n for n, label in enumerate(sorted({b.label for b in graph.branches}))}
    samples: dict[int, int] = {}
    count = 0
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write("# id type x y z radius parent, in micrometres\n")
        file.writelines(f"# type {kind}: label {label}\n" for label, kind in types.items())
        for branch, order in zip(graph.branches, graph.strahler.tolist(), strict=True):
            parent = samples.get(branch.start, -1)
            rows = np.column_stack([branch.points_um, branch.values[:, Section.PERIMETER_RADIUS]])
            samples.setdefault(branch.start, count + 1)
            for x, y, z, radius in rows[int(parent > 0) :].tolist():
                file.write(
                    f"{(count := count + 1)} {types[branch.label]} {x:.4f} {y:.4f} {z:.4f} {radius:.4f} {parent}\n"
                )
                parent = count
            if order:
                samples[branch.end] = count


def write_vtp(graph: Graph, to_lps: np.ndarray, path: Path) -> None:
    """Lines in LPS millimetres, as Slicer reads a model, so that they lie on the volume."""
    counts, points, values = _by_point(graph)

    def element(name: str, array: np.ndarray) -> str:
        kind, dtype = ("Float64", "<f8") if array.dtype.kind == "f" else ("Int64", "<i8")
        data = array.astype(dtype).tobytes()
        text = base64.b64encode(len(data).to_bytes(8, "little") + data).decode()
        components = array.shape[1] if array.ndim > 1 else 1
        attributes = f'type="{kind}" Name="{name}" NumberOfComponents="{components}" format="binary"'
        return f"<DataArray {attributes}>{text}</DataArray>\n"

    on_points = {
        "radius_um": values[:, Section.PERIMETER_RADIUS],
        "radius_mm": values[:, Section.PERIMETER_RADIUS] / 1000,
        "radius_area_um": values[:, Section.AREA_RADIUS],
        "flattening": values[:, Section.FLATTENING],
        **{name: array.repeat(counts) for name, array in _by_branch(graph).items()},
    }
    parts = [
        '<?xml version="1.0"?>\n',
        '<VTKFile type="PolyData" version="1.0" byte_order="LittleEndian" header_type="UInt64">\n',
        '<PolyData>\n<FieldData><Array type="String" Name="SPACE" NumberOfTuples="1" format="ascii">',
        " ".join(map(str, b"LPS\0")),
        f'</Array></FieldData>\n<Piece NumberOfPoints="{len(points)}" NumberOfLines="{len(counts)}">\n',
        '<PointData Scalars="radius_um">\n',
        *(element(name, array) for name, array in on_points.items()),
        "</PointData>\n<Points>\n",
        element("Points", points @ to_lps[:3, :3].T + to_lps[:3, 3]),
        "</Points>\n<Lines>\n",
        element("connectivity", np.arange(len(points))),
        element("offsets", counts.cumsum()),
        "</Lines>\n</Piece>\n</PolyData>\n</VTKFile>\n",
    ]
    path.write_text("".join(parts), encoding="ascii")


def write_graphml(graph: Graph, columns: Mapping[str, np.ndarray], path: Path) -> None:
    """Nodes with their places, and an edge for each branch with its `columns`. GraphML holds no polylines."""
    network = nx.MultiDiGraph()
    for node, (x, y, z) in enumerate(graph.nodes_um.tolist(), 1):
        network.add_node(node, x_um=x, y_um=y, z_um=z)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    for number, ((start, end), row) in enumerate(zip((graph.ends + 1).tolist(), rows, strict=True), 1):
        # NaN is the one value that differs from itself.
        network.add_edge(start, end, number, **{k: v for k, v in zip(columns, row, strict=True) if v == v})
    nx.write_graphml(network, path, named_key_ids=True)
