"""The losses of supervised training, SegPL and MisMatch. Unannotated voxels are never taught as background."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch.nn import functional

from lungseg.networks.devices import channels_last
from lungseg.vessels.classes import UNKNOWN, in_a_class
from lungseg.vessels.learning.missed import MissedVessels
from lungseg.vessels.learning.network import VesselNet
from lungseg.vessels.learning.options import Method, Options
from lungseg.vessels.learning.sampling import Sampler
from lungseg.vessels.learning.tracing import Tracer

# Pseudo-labels of a network that has learnt nothing yet would only confirm themselves.
SUPERVISED_SHARE = 0.4
DEFAULT_ALPHA = {Method.SEGPL: 0.1, Method.MISMATCH: 1.0}
THRESHOLD = 0.5
# A class of which a batch holds fewer voxels than this counts for less.
_FEW_VOXELS = 20
# More finds thinner vessels still, and draws them too wide.
CENTRELINE_WEIGHT = 0.4
# On thick slices a small section is as often the rim of a vessel in the next slice as a thin vessel.
_THICK_SLICE_WEIGHT = 0.1
_PRIOR_SPREAD, _KL_WEIGHT, _SOFTNESS = 0.1, 0.01, 0.05


def dice_loss(probability: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return 1 - (2 * (probability * target).sum() + 1) / (probability.sum() + target.sum() + 1)


def segmentation_loss(logits: torch.Tensor, target: torch.Tensor, counted: torch.Tensor) -> torch.Tensor:
    """Dice and cross-entropy over the `counted` voxels of the whole batch."""
    logits, target = logits[counted], target[counted].float()
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="sum")
    return dice_loss(logits.sigmoid(), target) + entropy / max(len(target), 1)


def _decoders_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    vessel, known = in_a_class(labels), labels != UNKNOWN
    return torch.stack([segmentation_loss(each, vessel, known) for each in logits.unbind(1)]).mean()


def centreline_loss(logits: torch.Tensor, emphasis: torch.Tensor) -> torch.Tensor:
    """Cross-entropy on the centrelines alone, to which a thin vessel adds as much as a wide one."""
    weights = emphasis[on_line := emphasis > 0].float()
    return functional.softplus(-logits.movedim(1, -1)[on_line]).mean(1).mul(
        weights
    ).sum() / weights.sum().clamp(1)


def class_loss(which: torch.Tensor, labels: torch.Tensor, classes: tuple[int, ...]) -> torch.Tensor:
    """Cross-entropy on the painted voxels, in which a small class counts as much as a large one."""
    likelihoods = which.movedim(1, -1)[painted := in_a_class(labels)].log_softmax(1)
    members = labels[painted][:, None] == labels.new_tensor(classes)
    return -((likelihoods * members).sum(0) / (members.sum(0) + _FEW_VOXELS)).mean()


@dataclass(frozen=True)
class Objective:
    """Called by the training loop with the share of the budget that is spent."""

    network: VesselNet
    sampler: Sampler
    options: Options
    batch: int
    tracer: Tracer | None = None

    def __call__(self, spent: float) -> torch.Tensor:
        alpha = self._alpha(spent)
        images, labels, emphasis, traced = self._draw(spent, unlabelled=alpha > 0)
        logits, which, features = self.network.logits(channels_last(images))
        if self.options.method != Method.SUPERVISED:
            labels = MissedVessels(self.network.look_alikes).excused(labels, logits, spent)
        loss = _decoders_loss(logits, labels)
        weight = _THICK_SLICE_WEIGHT if self.network.neighbours else CENTRELINE_WEIGHT
        loss = loss + weight * centreline_loss(logits[: len(emphasis)], emphasis)
        if which is not None:
            loss = loss + class_loss(which, labels, self.network.classes)
        if self.tracer and traced is not None:
            loss = loss + self.tracer.weight * _decoders_loss(logits[self.batch :], traced)
        if not alpha:
            return loss
        if self.options.method == Method.MISMATCH:
            return loss + alpha * _consistency(*logits.sigmoid().unbind(1))
        # Traced patches have better pseudo-labels than their own output.
        own = slice(None if traced is None else self.batch)
        logits, features, labels = logits[own], features[own], labels[own]
        vessel, known = in_a_class(labels), labels != UNKNOWN
        probability, threshold = logits.detach()[:, 0].sigmoid(), torch.tensor(THRESHOLD)
        if not self.options.fixed_threshold:
            threshold, cost = self._variational_threshold(features, probability, vessel, known)
            loss = loss + cost
        return loss + alpha * segmentation_loss(logits[:, 0], probability > threshold, ~known)

    def _draw(
        self, spent: float, *, unlabelled: bool
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor | None]:
        """Inputs, their paint and its emphasis, and the traced labels of the unlabelled ones if there are any."""
        extra = math.ceil(self.batch * self.options.unlabelled_ratio)
        traced = self.tracer and self.tracer.sampler(spent)
        tensor = partial(torch.as_tensor, device=self.network.threshold.weight.device)
        images, labels, emphasis = map(
            tensor, self.sampler.draw(self.batch, extra if unlabelled and not traced else 0, spent)
        )
        if not traced:
            return images, labels, emphasis, None
        more, guesses, _ = map(tensor, traced.draw(extra, 0, spent))
        return (
            torch.cat([images, more]),
            torch.cat([labels, torch.full_like(guesses, UNKNOWN)]),
            emphasis,
            guesses,
        )

    def _alpha(self, spent: float) -> float:
        if self.options.method not in DEFAULT_ALPHA:
            return 0.0
        alpha = DEFAULT_ALPHA[self.options.method] if self.options.alpha is None else self.options.alpha
        return alpha * min(max(2 * (spent - SUPERVISED_SHARE) / (1 - SUPERVISED_SHARE), 0), 1)

    def _variational_threshold(
        self, features: torch.Tensor, probability: torch.Tensor, vessel: torch.Tensor, known: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """A threshold for each patch, and the loss that trains it.

        With the KL term alone it would only settle at its prior, so it must also, as a soft step, turn the
        probabilities of annotated voxels into their labels.
        """
        shift, log_variance = self.network.threshold(features.detach().mean((2, 3, 4))).float().unbind(1)
        divergence = (log_variance.exp() + shift**2 - 1 - log_variance).mean() / 2
        drawn = shift + torch.randn_like(shift) * (log_variance / 2).exp()
        threshold = (THRESHOLD + _PRIOR_SPREAD * drawn).clamp(0.05, 0.95)[:, None, None, None]
        soft = ((probability - threshold) / _SOFTNESS).sigmoid()
        return threshold.detach(), dice_loss(soft[known], vessel[known].float()) + _KL_WEIGHT * divergence


def _consistency(dilated: torch.Tensor, eroded: torch.Tensor) -> torch.Tensor:
    return (functional.mse_loss(dilated, eroded.detach()) + functional.mse_loss(eroded, dilated.detach())) / 2
