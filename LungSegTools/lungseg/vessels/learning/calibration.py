"""Finding the threshold that suits the annotated voxels.

Training sees far more vessels than the volume holds, and so leans towards them.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.special import expit

from lungseg.imaging import boxes
from lungseg.vessels.classes import UNKNOWN
from lungseg.vessels.labels import believed
from lungseg.vessels.learning.examples import Crop
from lungseg.vessels.learning.missed import MissedVessels
from lungseg.vessels.learning.model import Predictor
from lungseg.vessels.learning.network import VesselNet
from lungseg.vessels.scores import Overlap

_LOGITS = (-2.5, -2.0, -1.5, -1.0, -0.6, -0.3, 0.0, 0.3, 0.6, 1.0, 1.5, 2.0, 2.5)
# Dice hardly notices thin vessels, so this much of it is given up for a threshold that finds more of them.
_SPARED_DICE = 0.0015
# In logits. Labels that are learnt by heart score the same at any threshold.
_MOST_LENIENCE = 2.5
_BOX, _BOXES = (128, 128, 128), 64


def best_logit(pairs: Iterable[tuple[np.ndarray, np.ndarray]], *, complete: bool) -> float:
    """The lowest threshold at which probabilities overlap nearly best with their labels.

    Labels that miss vessels still show where the walls of the painted ones are.
    """
    overlaps = [Overlap() for _ in _LOGITS]
    for probability, labels in pairs:
        counted = labels != UNKNOWN if complete else believed(labels)
        probability, labels = probability[counted], labels[counted]
        for logit, overlap in zip(_LOGITS, overlaps, strict=True):
            overlap.add(probability > expit(logit), labels)
    dice = np.array([overlap.dice for overlap in overlaps])
    near = np.array(_LOGITS)[dice >= dice.max() - _SPARED_DICE]
    return float(max(near[0], near[-1] - _MOST_LENIENCE))


def calibrate(network: VesselNet, crops: Sequence[Crop], device: str) -> None:
    """Shift the output so that 0.5 is the best threshold."""
    pairs = _predicted(Predictor.of(network, device), crops)
    network.shift_logits(-best_logit(pairs, complete=not MissedVessels(network.look_alikes).suspected))


def _predicted(predictor: Predictor, crops: Sequence[Crop]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    places = [
        (crop, box, crop.labels[box])
        for crop in crops
        for box in boxes.split(crop.source.box, _BOX)
        if crop.labels is not None and crop.labels[box].any()
    ]
    for crop, box, labels in places[:: -(-len(places) // _BOXES)]:
        yield predictor(crop.source, crop.levels, box)[0], labels
