"""The stems around a plan's cuts as clean tubes of their measured width, without what would hide them."""

import numpy as np
from scipy.spatial import KDTree

from lungseg.bronchi.named_trees import NamedTree
from lungseg.bronchi.planning.result import Plan
from lungseg.export.theatre.meshes import EMPTY, Surface, smooth_surface
from lungseg.export.theatre.scene import DrawnTree, Scene
from lungseg.imaging.anatomy import SEGMENTS
from lungseg.imaging.boxes import box_between, clipped
from lungseg.imaging.volume import Grid, Volume

# How much is drawn beyond a cut and of each other stem, and the subtree under which a branch is left out.
_BEYOND_CUT_MM, STUB_MM, _TWIG_MM = 24.0, 18.0, 40.0
_VOXELS_ACROSS = 110


def stems_near(
    scene: Scene, named: NamedTree, plan: Plan, centre_ras: np.ndarray, reach_mm: float
) -> DrawnTree:
    points, branches = named.samples
    own = np.linalg.norm(points - centre_ras, axis=1) < reach_mm
    line = DrawnTree(named, Surface(points[own], EMPTY.faces), branches[own])
    shown = _is_wanted(line, plan) & np.isin(scene.sides(line), (0, plan.side))
    points, branches = points[own][shown], branches[own][shown]
    if not len(points):
        return DrawnTree(named, EMPTY, branches)
    step_mm = 2 * reach_mm / _VOXELS_ACROSS
    radii_mm = np.array([named.tree.branches[n].radius_mm for n in branches]).clip(1.6 * step_mm)
    room_mm = radii_mm.max() + step_mm
    grid = Grid.upright(points.min(axis=0) - room_mm, points.max(axis=0) + room_mm, step_mm)
    inside = np.zeros(grid.shape, bool)
    for index, radius in zip(grid.to_index(points), radii_mm / step_mm, strict=True):
        box = clipped(box_between(index - radius, index + radius + 1), grid.shape)
        inside[box] |= (
            sum((axis - at) ** 2 for axis, at in zip(np.ogrid[box], index, strict=True)) <= radius**2
        )
    surface = smooth_surface(Volume(inside, grid), step_mm)
    apart_mm, nearest = KDTree(points).query(surface.points_ras, k=list(range(1, min(len(points), 48) + 1)))
    walls = np.take_along_axis(nearest, (apart_mm - radii_mm[nearest]).argmin(axis=1)[:, None], axis=1)
    return DrawnTree(named, surface, branches[walls[:, 0]])


def on_kept_veins(drawn: DrawnTree, plan: Plan) -> np.ndarray:
    """Which points lie on a vein that the plan lists to keep."""
    named = drawn.named
    is_kept = np.zeros(len(named.labels), bool)
    for vein in (vein for vein in plan.kept_veins if vein.kind == named.kind):
        span = named.tree.span(vein.branch)
        is_kept[span] |= named.parted[span] == named.parted[vein.branch]
    return is_kept[drawn.branches]


def _is_wanted(line: DrawnTree, plan: Plan) -> np.ndarray:
    """What is listed, the stems that lead to it, and the first stretch of each other stem."""
    named, tree, points = line.named, line.named.tree, line.surface.points_ras
    is_large = named.subtree_mm[line.branches] >= _TWIG_MM
    if plan.is_wedge:
        return is_large
    gone, is_stem = line.gone(plan), named.labels > len(SEGMENTS)
    wanted = on_kept_veins(line, plan)
    is_stem[tree.stems(is_stem & (named.subtree_mm < _TWIG_MM))] = False
    for cut in (cut for cut in (*plan.cuts, *plan.kept_veins) if cut.kind == named.kind):
        span, apart_mm = tree.span(cut.branch), np.linalg.norm(points - cut.point_ras, axis=1)
        is_beyond = (line.branches >= span.start) & (line.branches < span.stop)
        wanted |= gone & is_beyond & (is_large | (line.branches == cut.branch)) & (apart_mm < _BEYOND_CUT_MM)
        is_stem[[cut.branch, *tree.ancestors(cut.branch)]] = True
    starts = np.full((len(tree.branches), 3), np.inf)
    for stem in tree.stems((named.labels > 0) & ~is_stem):
        if stem not in named.roots:
            starts[tree.span(stem)] = tree.branches[stem].points_ras[0]
    is_stub = is_large & (np.linalg.norm(points - starts[line.branches], axis=1) < STUB_MM)
    return wanted | ((is_stem[line.branches] | is_stub) & ~gone)
