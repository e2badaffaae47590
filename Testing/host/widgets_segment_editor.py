"""A stand-in for the Segment Editor's widget, around Slicer's real editing logic and undo history."""

import slicer
from PySide6 import QtCore, QtWidgets

from host.stand_ins import stand_in, stored
from host.widgets_mrml import qMRMLNodeComboBox, qMRMLWidget


@stand_in
class qMRMLSegmentEditorWidget(qMRMLWidget):
    unorderedEffectsVisible = stored(bool, "unorderedEffectsVisible", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._logic = slicer.vtkSlicerSegmentEditorLogic()
        self._logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())
        self._node, self._effects = None, []
        # The real one keeps its selector when that is hidden, and so takes up segmentations by itself.
        self._selector = qMRMLNodeComboBox(self)
        self._selector.hide()
        self._selector.setProperty("nodeTypes", ["vtkMRMLSegmentationNode"])
        self._selector.currentNodeChanged.connect(self._on_selected)
        self._label = QtWidgets.QLabel(
            frameShape=QtWidgets.QFrame.Shape.StyledPanel, wordWrap=True, margin=12
        )
        QtWidgets.QVBoxLayout(self).addWidget(self._label)
        self.layout().setContentsMargins(0, 0, 0, 0)

    def _ignore(self, shown):
        assert isinstance(shown, bool)

    setSegmentationNodeSelectorVisible = setSourceVolumeNodeSelectorVisible = _ignore
    setSpecifyGeometryButtonVisible = setAddRemoveSegmentButtonsVisible = _ignore
    setSwitchToSegmentationsButtonVisible = setMaskingSectionVisible = setAutoShowSourceVolumeNode = _ignore

    def setMRMLScene(self, scene):
        super().setMRMLScene(scene)
        self._logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self._logic.SetMRMLScene(scene)
        with QtCore.QSignalBlocker(self._selector):
            self._selector.setMRMLScene(scene)

    def _on_selected(self, node):
        if not self._scene.IsBatchProcessing():
            self.setSegmentationNode(node)

    def setMRMLSegmentEditorNode(self, node):
        if node is not self._node:
            self._node = node
            self._logic.SetSegmentEditorNode(node)

    def setMaximumNumberOfUndoStates(self, count):
        self._logic.SetMaximumNumberOfUndoStates(count)

    def setEffectNameOrder(self, names):
        self._effects = list(names)
        self._label.setText(f"Slicer's Segment Editor appears here: {', '.join(names)}, Undo, Redo")

    def setSegmentationNode(self, node):
        if node is not self._logic.GetSegmentationNode():
            self._logic.SetSegmentationNode(node)
            self._selector.setCurrentNode(node)
            self.setActiveEffectByName("")
            if node is not None:
                self._logic.SelectFirstSegment(False)

    def setSourceVolumeNode(self, node):
        if self._logic.GetSegmentationNode():  # the real one ignores the call otherwise
            self._logic.SetSourceVolumeNode(node)

    def setCurrentSegmentID(self, segment_id):
        self._logic.SetCurrentSegmentID(segment_id)

    def currentSegmentID(self):
        return self._logic.GetCurrentSegmentID()

    def setActiveEffectByName(self, name):
        self._node.SetActiveEffectName(name if name in self._effects else "")
        if name in self._effects:
            interaction = slicer.app.applicationLogic().GetInteractionNode()
            interaction.SetCurrentInteractionMode(interaction.ViewTransform)

    def activeEffect(self):
        return self._node.GetActiveEffectName() or None

    def saveStateForUndo(self):
        self._logic.SaveStateForUndo()

    def undo(self):
        self._logic.Undo()

    def redo(self):
        self._logic.Redo()

    def stroke(self, mask):
        """For tests: apply the active brush to a boolean array on the source volume's grid, as its effect does."""
        from vtk.util.numpy_support import vtk_to_numpy

        logic, effect = self._logic, self.activeEffect()
        assert effect, "No effect is active"
        logic.SaveStateForUndo()
        logic.ResetModifierLabelmapToDefault()
        modifier = logic.GetModifierLabelmap()
        vtk_to_numpy(modifier.GetPointData().GetScalars()).reshape(mask.shape)[...] = mask
        modifier.Modified()
        mode = logic.ModificationModeRemove if effect == "Erase" else logic.ModificationModeAdd
        logic.ModifySegmentByLabelmap(
            logic.GetSegmentationNode(), self.currentSegmentID(), modifier, mode, True, False
        )
