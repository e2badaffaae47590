import csv
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from lungseg.errors import InputError
from lungseg.vessels.graph.branch import Branch
from lungseg.vessels.graph.edits import Action, Edit, edited
from lungseg.vessels.graph.ordering import Graph
from lungseg.vessels.measures import saved, surface
from lungseg.vessels.measures.report import measure_to_folder
from lungseg.vessels.stores.source import Geometry, Source
from vessels.shapes import tree

# Turned and mirrored, so that no mix-up of axes goes unseen.
PLACEMENT = np.array([[0, 0.002, 0, 1], [0, 0, 0.002, -2], [-0.002, 0, 0, 3], [0, 0, 0, 1]])


def straight(nodes, start, end, radius=1.0, label=1):
    values = np.tile([radius, radius, radius, 0, 1], (5, 1))
    return Branch(start, end, np.linspace(nodes[start], nodes[end], 5), values, label)


def strahler(children, node):
    orders = sorted((strahler(children, child) for child in children.get(node, ())), reverse=True)
    return 1 if not orders else orders[0] + (orders[:1] == orders[1:2])


@pytest.mark.parametrize("seed", range(10))
def test_orders_do_not_depend_on_how_branches_are_listed_and_loops_are_left_out(seed):
    rng, children, tips, depth = np.random.default_rng(seed), {0: [1]}, [1], {1: 0}
    while len(depth) < 25:
        parent = tips.pop(rng.integers(len(tips)))
        children[parent] = [len(depth) + 1 + n for n in range(rng.integers(2, 4))]
        tips += children[parent]
        depth |= dict.fromkeys(children[parent], depth[parent] + 1)
    nodes = rng.uniform(0, 1000, (len(depth) + 1, 3))
    pairs = [(parent, child) for parent in children for child in children[parent]]
    branches = [straight(nodes, *rng.permutation(pair), radius=2) for pair in rng.permutation(pairs)]
    graph = Graph.of([*branches, straight(nodes, *tips[:2], radius=1)], roots=[0])
    assert (graph.strahler == 0).sum() == 1
    for branch, order, generation in zip(graph.branches, graph.strahler, graph.generation, strict=True):
        node = np.linalg.norm(nodes - branch.points_um[-1], axis=1).argmin()
        assert not order or (order, generation) == (strahler(children, node), depth[node])


def test_joining_cutting_and_setting_a_root():
    nodes = np.array([(0, 0, 0), (100, 0, 0), (120, 0, 0), (200, 0, 0), (50, 30, 0), (50, 90, 0)], float)
    branches = [straight(nodes, 0, 1, 3), straight(nodes, 2, 3, 2), straight(nodes, 4, 5)]
    edits = [Edit(Action.JOIN, ((99, 1, 0), (121, 0, 1))), Edit(Action.JOIN, ((50, 1, 0), (50, 31, 0)))]
    assert sorted(b.length_um for b in edited(branches, edits, 1).branches) == pytest.approx([50, 90, 150])
    rooted = edited(branches, [*edits, Edit(Action.ROOT, ((50, 88, 0),))], 1)
    assert (rooted.nodes_um[0].tolist(), rooted.strahler.tolist()) == ([50, 90, 0], [2, 1, 1])
    cut = edited(branches, [*edits, Edit(Action.CUT, ((50, 60, 0),)), Edit(Action.CUT, ((500, 0, 0),))], 1)
    assert [branch.length_um for branch in cut.branches] == pytest.approx([200])
    with pytest.raises(InputError, match="one class"):
        edits[0].snapped(Graph.of([branches[0], replace(branches[1], label=4)]), 1)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    mask = replace(Source.of_array(tree(1, 3.5, 2)[0]), geometry=Geometry((2, 2, 2), PLACEMENT))
    folder = tmp_path_factory.mktemp("graph")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(surface, "BLOCK", (16, 16, 16))
        return mask, folder, measure_to_folder(mask, folder, mesh=True).graph


def test_amira_swc_and_graphml_hold_the_same_graph(result):
    _, folder, graph = result
    lengths = [branch.length_um for branch in graph.branches]
    header, *blocks = re.split(r"^@\d+\n", (folder / "graph.am").read_text(), flags=re.MULTILINE)
    fields = dict(
        zip(re.findall(r"(\w+) } @", header), (np.array(b.split(), float) for b in blocks), strict=True)
    )
    lines = np.split(
        fields["EdgePointCoordinates"].reshape(-1, 3), fields["NumEdgePoints"].cumsum().astype(int)[:-1]
    )
    ends = fields["VertexCoordinates"].reshape(-1, 3)[fields["EdgeConnectivity"].reshape(-1, 2).astype(int)]
    assert np.allclose([line[[0, -1]] for line in lines], ends)
    assert [np.linalg.norm(np.diff(line, axis=0), axis=1).sum() for line in lines] == pytest.approx(
        lengths, abs=0.01
    )
    assert fields["thickness"][0] == pytest.approx(7, rel=0.1)
    swc = np.loadtxt(folder / "graph.swc")
    assert (swc[:, 6] < swc[:, 0]).all()
    assert np.linalg.norm(swc[1:, 2:5] - swc[swc[1:, 6].astype(int) - 1, 2:5], axis=1).sum() == pytest.approx(
        sum(lengths), abs=0.01
    )
    stored = ElementTree.parse(folder / "graph.graphml").findall(".//{*}edge/{*}data[@key='length_um']")
    assert sorted(float(each.text) for each in stored) == pytest.approx(sorted(lengths))


@pytest.mark.slicer
def test_vtk_finds_the_lines_inside_a_closed_surface_that_lies_on_the_mask(result):
    import vtk
    from vtk.util.numpy_support import vtk_to_numpy

    mask, folder, _ = result
    lines, mesh, edges, mass = (
        vtk.vtkXMLPolyDataReader(),
        vtk.vtkSTLReader(),
        vtk.vtkFeatureEdges(),
        vtk.vtkMassProperties(),
    )
    for reader, name in ((lines, "graph.vtp"), (mesh, "surface-vessel.stl")):
        reader.SetFileName(str(folder / name))
        reader.Update()
    assert lines.GetOutput().GetNumberOfLines() == 3
    assert lines.GetOutput().GetFieldData().GetAbstractArray("SPACE").GetValue(0) == "LPS"
    indices = mask.grid.to_index(vtk_to_numpy(lines.GetOutput().GetPoints().GetData()) * (-1, -1, 1))
    assert mask.read(mask.box)[*np.rint(indices).astype(int).T].all()
    # Corners that two blocks computed differ in their last digits.
    merged = vtk.vtkCleanPolyData(tolerance=1e-4, input_data=mesh.GetOutput())
    edges.SetInputConnection(merged.GetOutputPort())
    edges.FeatureEdgesOff()
    edges.Update()
    assert edges.GetOutput().GetNumberOfCells() == 0
    mass.SetInputData(mesh.GetOutput())
    assert mass.GetVolume() == pytest.approx(mask.read(mask.box).sum() * 0.002**3, rel=0.12)


def test_edits_by_number_outlast_measuring_again_and_can_be_undone(result, tmp_path, lungseg):
    mask, folder, _ = result
    saved.save(saved.load(folder), tmp_path)
    assert "no place for a cut" in lungseg("vessels", "graph", tmp_path, "--cut", 4).err
    assert "No vessel lies at" in lungseg("vessels", "graph", tmp_path, "--root", "900,0,0").err
    assert lungseg("vessels", "graph", tmp_path, "--cut", 3).code == 0
    assert len(list(csv.DictReader((tmp_path / "branches.csv").read_text().splitlines()))) == 1
    assert measure_to_folder(mask, tmp_path).summary()["branches"] == 1
    assert re.search(r"^branches +3$", lungseg("vessels", "graph", tmp_path, "--undo").out, re.MULTILINE)
