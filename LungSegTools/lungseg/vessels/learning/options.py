"""What can be chosen about a training. Importing this is instant."""

import math
from dataclasses import dataclass
from enum import StrEnum

from lungseg.errors import InputError


class Method(StrEnum):
    SEGPL = "segpl"
    MISMATCH = "mismatch"
    SUPERVISED = "supervised"
    NNUNET = "nnunet"


@dataclass(frozen=True, kw_only=True)
class Options:
    """`alpha` weighs the unlabelled loss, and `unlabelled_ratio` is unlabelled patches for each labelled one.

    SegPL learns the threshold of its pseudo-labels, unless that is a `fixed_threshold` of 0.5. With `tracing`,
    SegPL and MisMatch also learn that what runs on is a vessel, and what ends soon is not.
    `vessel_share` of the labelled patches are centred on a vessel. `depth` counts the network's coarser
    levels, and by default follows the width of the painted vessels. With `coarsen`, the network sees voxels
    that many times as large.
    """

    method: Method = Method.SEGPL
    minutes: float = 5.0
    steps: float = math.inf
    count_cpu_time: bool = False
    fixed_threshold: bool = False
    tracing: bool = True
    alpha: float | None = None
    unlabelled_ratio: float = 0.5
    vessel_share: float = 0.6
    depth: int | None = None
    coarsen: float = 1.0
    memory_gb: float = 1.0
    seed: int = 0
    device: str = "auto"

    @property
    def uses_unlabelled(self) -> bool:
        return (
            self.method in (Method.SEGPL, Method.MISMATCH) and self.alpha != 0 and self.unlabelled_ratio > 0
        )

    def __post_init__(self) -> None:
        limits = {
            "minutes must be above 0": self.minutes > 0
            and self.steps > 0
            and min(self.minutes, self.steps) < math.inf,
            "alpha must not be negative": self.alpha is None or 0 <= self.alpha < math.inf,
            "the unlabelled ratio must be from 0 to 16": 0 <= self.unlabelled_ratio <= 16,
            "the vessel share must be from 0 to 1": 0 <= self.vessel_share <= 1,
            "depth must be 1 or 2": self.depth in (None, 1, 2),
            "coarsen must be from 1 to 4": 1 <= self.coarsen <= 4,
            "memory must be above 0 GB": 0 < self.memory_gb < math.inf,
            "the seed must not be negative": self.seed >= 0,
            "a fixed threshold needs the method segpl": not self.fixed_threshold
            or self.method == Method.SEGPL,
        }
        for rule, holds in limits.items():
            if not holds:
                raise InputError(f"{rule[0].upper()}{rule[1:]}; change that option.")
