"""A bronchoscope's route in the views, from outside and from within."""

from typing import TYPE_CHECKING

import numpy as np
import slicer

from BronchialSegmentsLib import markers
from BronchialSegmentsLib.records import mirror_node
from lungseg.extension import views
from lungseg.extension.state import State

if TYPE_CHECKING:
    from lungseg.bronchi.routes import Route

WAY_COLOUR, _INFERRED_COLOUR = (24, 224, 112), (255, 255, 255)
_RADIUS_MM = 1.0
# From within, the way is a thread that runs below the camera, so that it hides nothing.
_THREAD_MM, _BELOW_MM = 0.06, 0.7
_SCOPE_DEGREES = 100.0
# The names of a fork's openings are shown from this near.
_NAMES_MM = 25.0


def draw(record: State, route: "Route") -> None:
    from lungseg.trees.lines import distances_along, points_along

    beyond = np.concatenate([route.airway_ras[-1:], route.inferred_ras])
    steps = (
        points_along(beyond, np.arange(0, distances_along(beyond)[-1], 1.5)) if len(beyond) > 1 else beyond
    )
    dashes = [(steps[n : n + 2], _RADIUS_MM, _INFERRED_COLOUR) for n in range(0, len(steps) - 1, 2)]
    tubes = [(route.airway_ras, _RADIUS_MM, WAY_COLOUR), *dashes]
    markers.show_tubes(mirror_node(record, "route_line", "vtkMRMLModelNode", "route"), tubes)
    in_slices = mirror_node(record, "route_in_slices", "vtkMRMLModelNode", "route in the slices")
    markers.show_in_slices(in_slices, tubes, WAY_COLOUR)
    path = route.fly_through
    thread = (path.position_ras - _BELOW_MM * path.up, _THREAD_MM, WAY_COLOUR)
    markers.show_tubes(
        node := mirror_node(record, "scope_line", "vtkMRMLModelNode", "route from within"), [thread]
    )
    node.GetDisplayNode().SetAmbient(0.8)
    names = mirror_node(record, "route_names", "vtkMRMLMarkupsFiducialNode", "forks")
    markers.show_labels(names, [(fork.point_ras, str(fork.number), False) for fork in route.forks])


def step_at(route: "Route", point_ras: np.ndarray) -> int:
    """The step of the fly-through that is nearest to a point."""
    return int(np.linalg.norm(route.fly_through.position_ras - point_ras, axis=1).argmin())


def look_from(record: State, route: "Route", step: int) -> None:
    """Put the camera at a step of the fly-through, and name the openings of the fork ahead."""
    path = route.fly_through
    position = path.position_ras[step]
    ahead = [fork for fork in route.forks if 0 <= step_at(route, fork.point_ras) - step <= _NAMES_MM][:1]
    names = mirror_node(record, "scope_names", "vtkMRMLMarkupsFiducialNode", "openings")
    labels = [
        (one.point_ras, "take " * (n == 0) + one.name, False)
        for fork in ahead
        for n, one in enumerate(fork.openings)
    ]
    markers.show_labels(names, labels)
    for view in views.three_d_views():
        view.mrmlViewNode().SetRenderMode(view.mrmlViewNode().Perspective)
        with slicer.util.NodeModify(camera := view.cameraNode()):
            camera.SetViewAngle(_SCOPE_DEGREES)
            camera.SetPosition(*position)
            camera.SetFocalPoint(*(position + 10 * path.forward[step]))
            camera.SetViewUp(*path.up[step])
        camera.ResetClippingRange()
    views.centre_slices(position)
