"""What users do to nodes in Slicer's other modules."""

import numpy as np


def shift(*nodes, mm=3.0, harden=False):
    import slicer

    matrix = np.eye(4)
    matrix[:3, 3] = mm
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(transform, matrix)
    for node in nodes:
        node.SetAndObserveTransformNodeID(transform.GetID())
        if harden:
            node.HardenTransform()


def paint_over(node, segment_id, mask, reference):
    """Add to a segment as the Segment Editor does when it allows overlap."""
    import slicer

    before = slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id, reference) > 0
    node.GetSegmentation().SeparateSegmentLabelmap(segment_id)
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        (before | mask).astype(np.uint8), node, segment_id, reference
    )
