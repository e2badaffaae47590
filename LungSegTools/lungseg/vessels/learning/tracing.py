"""Pseudo-labels that know what a patch cannot show: vessels run on, and their look-alikes end."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy.special import expit, logit

from lungseg.imaging import boxes
from lungseg.vessels.classes import BACKGROUND, PRESUMED, UNKNOWN, VESSEL, in_a_class
from lungseg.vessels.cleanup import measured_pieces
from lungseg.vessels.learning.calibration import best_logit
from lungseg.vessels.learning.examples import Crop
from lungseg.vessels.learning.missed import MissedVessels
from lungseg.vessels.learning.model import Predictor
from lungseg.vessels.learning.network import VesselNet
from lungseg.vessels.learning.sampling import Sampler
from lungseg.vessels.prediction import predict_region
from lungseg.vessels.stores.source import BLOCK

# Shares of the budget at which the labels are made anew.
MOMENTS = (0.3, 0.55)
# Before this many steps, a network has nothing to trace.
_MIN_STEPS = 100
# Longer than a patch, and than a cell body at the resolutions that show capillaries.
VESSEL_LENGTH = 32
# Logits below the best threshold: the faint stretches of a long vessel are what there is to learn.
_LENIENCE = 1.0
# Pieces are joined across voxels this many logits below the threshold.
_FAINTER = 1.1
# A piece is rejected once this much of it is painted as background. Less may be a look-alike that touches it.
_DENIED_SHARE = 0.1
# The weight rises from 0 to 1 between these shares of rejected voxels. Labels that the tracing has hardly
# changed would only hold the network to its early mistakes.
_REJECTED_SHARES = (0.1, 0.35)
# Predicting this many voxels takes under a tenth of the time of a step.
_VOXELS_PER_STEP = 20_000


def traced(probability: np.ndarray, threshold: float, paint: np.ndarray, *, complete: bool) -> np.ndarray:
    """Labels for every voxel of a `probability` from 0 to 255.

    Long pieces are VESSEL, short ones BACKGROUND, and what lies between pieces PRESUMED. A short piece at the
    border may go on beyond it, and is UNKNOWN. `paint` overrules all of that, and so does its presumed
    background if it is `complete`.
    """
    sure, painted = probability > 255 * threshold, in_a_class(paint)
    refused = (paint == BACKGROUND) | ((paint == PRESUMED) & complete)
    pieces, lengths, at_border = measured_pieces(
        (probability > 255 * expit(logit(threshold) - _FAINTER)) | painted
    )
    verdicts = np.where(at_border, UNKNOWN, BACKGROUND).astype(np.uint8)
    verdicts[lengths >= VESSEL_LENGTH] = VESSEL
    size, denied = (np.bincount(pieces[voxels], minlength=len(verdicts)) for voxels in (sure, sure & refused))
    verdicts[denied > _DENIED_SHARE * size] = BACKGROUND
    verdicts[pieces[painted]] = VESSEL
    verdicts[0] = PRESUMED
    labels = verdicts[pieces]
    labels[(labels == VESSEL) & (refused | ~sure)] = PRESUMED
    labels[(labels == UNKNOWN) & refused] = PRESUMED
    labels[painted] = VESSEL
    return labels


@dataclass
class Tracer:
    """Gives a sampler of `crops` as the network last traced them, and the `weight` that its labels deserve."""

    network: VesselNet
    labelled: Sampler
    crops: Sequence[Crop]
    rng: np.random.Generator
    weight: float = 0.0
    _moments: Sequence[float] = MOMENTS
    _latest: Sampler | None = field(default=None, init=False)

    def sampler(self, spent: float) -> Sampler | None:
        if self._moments and spent >= self._moments[0] and self.labelled.steps >= _MIN_STEPS:
            self._moments = [moment for moment in self._moments if moment > spent]
            self._latest = self.labelled.on(self._trace())
        return self._latest if self.weight else None

    def _trace(self) -> list[Crop]:
        found = self._predicted()
        complete, threshold = not MissedVessels(self.network.look_alikes).suspected, 0.5
        if any(in_a_class(paint).any() for _, _, paint in found):
            pairs = ((probability / np.float32(255), paint) for _, probability, paint in found)
            threshold = expit(best_logit(pairs, complete=complete) - _LENIENCE)
        crops, counts = [], np.zeros(PRESUMED + 1)
        for part, probability, paint in found:
            labels = traced(probability, threshold, paint, complete=complete)
            counts += np.bincount(labels[probability > 255 * threshold], minlength=len(counts))
            if labels.any():
                crops.append(replace(part, labels=labels))
        rejected = counts[BACKGROUND] / max(counts.sum(), 1)
        self.weight = max(self.weight, float(np.interp(rejected, _REJECTED_SHARES, (0, 1))))
        return crops

    def _predicted(self) -> list[tuple[Crop, np.ndarray, np.ndarray]]:
        """Parts of the crops, each with its probabilities and its paint."""
        predictor, found = Predictor.of(self.network, self.network.threshold.weight.device.type), []
        for part in self._parts(self.labelled.steps * _VOXELS_PER_STEP):
            probability = predict_region(predictor, part.source, part.levels, part.source.box)
            found.append(
                (part, probability, np.zeros_like(probability) if part.labels is None else part.labels)
            )
        self.network.train()
        # Weights that were converted for predicting carry no gradient.
        torch.clear_autocast_cache()
        return found

    def _parts(self, voxels: int) -> Iterator[Crop]:
        """Blocks in random order, until they hold `voxels`."""
        places = [(crop, box) for crop in self.crops for box in boxes.split(crop.source.box, BLOCK)]
        for index in self.rng.permutation(len(places)):
            crop, box = places[index]
            yield Crop(crop.image[box], crop.levels, None if crop.labels is None else crop.labels[box])
            if (voxels := voxels - math.prod(boxes.shape_of(box))) <= 0:
                return
