"""A trained network with its calibration: fitting, scoring, saving and loading."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from lungseg import progress
from lungseg.active.inputs import INPUT_VERSION, image_shape, row_width
from lungseg.active.networks import FOLDS, CaseNetwork
from lungseg.active.settings import Kind, Network, Settings
from lungseg.active.uncertainty import Calibration, log_loss
from lungseg.errors import InputError
from lungseg.files import check_version
from lungseg.networks.devices import on_gpu_or_cpu
from lungseg.networks.inference import Runner
from lungseg.networks.model_file import load_model, restored, save_model
from lungseg.networks.training import Budget, Validation, train

MODEL_KIND = "classifying cases"
UNLABELLED = -1
LABEL_SMOOTHING = 0.1
# Below this many labels of two classes, none can be spared for early stopping and calibration.
MIN_TO_HOLD_OUT = 5
_BATCHES_UNANNOUNCED = 8


@dataclass(frozen=True)
class Recipe:
    """Lengths are epochs over the cases that a person labelled, and at least `min_steps` for each epoch.

    `prior` weighs the head's squared weights against the summed loss, so it matters less as labels come in.
    """

    batch: int
    learning_rate: float
    prior: float
    first_epochs: int
    min_steps: int
    scoring_batch: int
    round_epochs: int = 10


RECIPES = {
    Network.MEASURES: Recipe(256, 0.02, 4.0, first_epochs=200, min_steps=2, scoring_batch=256),
    Network.CNN: Recipe(32, 1e-3, 0.1, first_epochs=150, min_steps=2, scoring_batch=32),
    Network.RESNET34: Recipe(32, 1e-4, 0.1, first_epochs=150, min_steps=2, scoring_batch=32),
}


def fold_of(patients: Sequence[str]) -> np.ndarray:
    """Fixed by the patient alone, so that a member that goes on training has still never seen its fold."""
    return np.array([zlib.crc32(patient.encode()) % FOLDS for patient in patients], int)


@dataclass(frozen=True)
class Pool:
    """Cases to learn from: their rows, their class indices or UNLABELLED, and their patients' folds.

    Only those that `may_guess` marks can get a pseudo-label.
    """

    rows: np.ndarray
    labels: np.ndarray
    folds: np.ndarray
    may_guess: np.ndarray | bool = True


@dataclass(frozen=True)
class Scores:
    """Calibrated probabilities (case, class), and the features in which cases are compared for diversity."""

    probabilities: np.ndarray
    features: np.ndarray


def _new_network(settings: Settings, kind: Kind) -> CaseNetwork:
    name = settings.network_for(kind)
    shape = image_shape(kind, name)
    numbers = len(settings.characteristics) + (0 if shape else row_width(kind, name))
    torch.manual_seed(settings.seed)
    return CaseNetwork(name, shape, numbers, len(settings.classes))


class Classifier:
    """The model of one kind of case."""

    def __init__(
        self, settings: Settings, kind: Kind, *, device: str = "auto", network: CaseNetwork | None = None
    ) -> None:
        self.settings, self.kind, self.device = settings, kind, device
        self.recipe = RECIPES[settings.network_for(kind)]
        self.network = _new_network(settings, kind) if network is None else network
        self.network.passes = settings.passes
        self.calibration = Calibration()
        self.is_trained = False

    def score(self, rows: np.ndarray) -> Scores:
        """The mean over the dropout passes and the members, calibrated."""
        by_member, features = self._run(rows)
        return Scores(self.calibration(by_member.mean(axis=1)), features)

    def fit(self, pool: Pool, pseudo_labels: np.ndarray, *, minutes: float = np.inf) -> None:
        """Train until the held-out loss stops falling or, if already trained, for a few more epochs.

        `pseudo_labels` has a class index or UNLABELLED for each case of the pool.
        """
        recipe, network = self.recipe, self.network
        labelled = np.flatnonzero(pool.labels != UNLABELLED)
        held = labelled[pool.folds[labelled] < network.members]
        if not _can_hold_out(pool.labels[labelled], pool.labels[held], network.members):
            held = held[:0]
        if not self.is_trained:
            self._standardise(pool.rows)

        def held_out() -> np.ndarray:
            return self._run(pool.rows[held])[0][np.arange(len(held)), pool.folds[held]]

        epochs, checks = (recipe.round_epochs, 1) if self.is_trained else (recipe.first_epochs, 10)

        def train_on(device: torch.device) -> None:
            self.device = device.type
            stopping = Validation(lambda: -log_loss(held_out(), pool.labels[held]), checks, patience=4)
            train(
                network,
                _Loss(self, pool, pseudo_labels, hold_out=len(held) > 0),
                Budget(epochs * max(len(labelled) // recipe.batch, recipe.min_steps), minutes),
                learning_rate=recipe.learning_rate / (2 if self.is_trained else 1),
                validation=stopping if len(held) and checks > 1 else None,
            )

        on_gpu_or_cpu(self.device, train_on, network)
        self.is_trained = True
        with progress.listening(None):
            self.calibration = Calibration.fit(held_out(), pool.labels[held]) if len(held) else Calibration()

    def save(self, path: Path) -> None:
        description = {
            "study": asdict(self.settings),
            "cases": self.kind,
            "input_version": INPUT_VERSION,
            "calibration": asdict(self.calibration),
        }
        save_model(path, MODEL_KIND, self.network.state_dict(), description)

    @classmethod
    def load(cls, path: Path, *, device: str = "auto") -> "Classifier":
        tensors, description = load_model(path, MODEL_KIND)
        try:
            check_version({"format_version": description["input_version"]}, INPUT_VERSION, path.name)
            settings, kind = Settings.from_json(description["study"]), Kind(description["cases"])
            calibration = Calibration(
                description["calibration"]["scale"], tuple(description["calibration"]["bias"])
            )
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path.name} is damaged; give a model that a round wrote.") from error
        network = restored(lambda: _new_network(settings, kind), tensors)
        classifier = cls(settings, kind, device=device, network=network)
        classifier.calibration = calibration
        classifier.is_trained = True
        return classifier

    def _standardise(self, rows: np.ndarray) -> None:
        numbers = np.ma.masked_invalid(rows[:, self.network.image_size :])
        if numbers.size:
            spread = np.ma.filled(numbers.std(axis=0), 0)
            self.network.centre.copy_(torch.from_numpy(np.ma.filled(numbers.mean(axis=0), 0)))
            self.network.spread.copy_(torch.from_numpy(np.where(spread > 1e-6, spread, 1)))

    def _run(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        run, size = Runner(self.network, device=self.device), self.recipe.scoring_batch
        starts = range(0, len(rows), size)
        shown = progress.track(starts, "Scoring") if len(starts) > _BATCHES_UNANNOUNCED else starts
        output = np.concatenate([run(rows[start : start + size, None, None, :]) for start in shown])
        width = self.network.members * len(self.settings.classes)
        return output[:, :width].reshape(len(rows), self.network.members, -1), output[:, width:]


def _can_hold_out(labels: np.ndarray, held: np.ndarray, members: int) -> bool:
    """A lone member never trains on its fold, which must then hold two classes and all of none."""
    counts = np.bincount(labels)
    spared = np.bincount(held, minlength=len(counts))
    if members == 1 and (np.count_nonzero(spared) < 2 or (spared == counts)[counts > 0].any()):
        return False
    return bool(np.count_nonzero(counts >= MIN_TO_HOLD_OUT) >= 2)


class _Loss:
    """Draws a batch and gives its smoothed cross entropy.

    Rare classes are upsampled until all are equally common. Pseudo-labels fill at most a quarter of a batch,
    so that thousands of easy cases cannot drown the few that a person labelled.
    """

    PSEUDO_SHARE = 0.25

    def __init__(
        self, classifier: Classifier, pool: Pool, pseudo_labels: np.ndarray, *, hold_out: bool
    ) -> None:
        self.network, self.batch, self.rows = classifier.network, classifier.recipe.batch, pool.rows
        # A whole scan is never mirrored: its classes may be about one side.
        self.mirror = classifier.kind == Kind.NODULE and bool(self.network.image_shape)
        is_labelled = pool.labels != UNLABELLED
        self.targets = np.where(is_labelled, pool.labels, pseudo_labels)
        self.seen = (pool.folds != np.arange(self.network.members)[:, None]) | (not hold_out)
        usable = self.seen.any(axis=0) & (self.targets != UNLABELLED)
        labelled, pseudo = np.flatnonzero(usable & is_labelled), np.flatnonzero(usable & ~is_labelled)
        share = min(self.PSEUDO_SHARE, len(pseudo) / (len(pseudo) + len(labelled)))
        self.prior = classifier.recipe.prior / len(labelled) / self.network.members
        self.cases = np.r_[labelled, pseudo]
        self.chances = np.cumsum(
            np.r_[(1 - share) * self._balanced(labelled), share * self._balanced(pseudo)]
        )
        self.random = np.random.default_rng([classifier.settings.seed, len(labelled), len(pseudo)])
        torch.manual_seed(int(self.random.integers(2**31)))

    def _balanced(self, cases: np.ndarray) -> np.ndarray:
        weights = 1 / np.bincount(self.targets[cases])[self.targets[cases]]
        return weights / weights.sum()

    def __call__(self, _spent: float) -> torch.Tensor:
        # Evenly spaced draws give each case very nearly its share of every batch.
        draws = (np.arange(self.batch) + self.random.random(self.batch)) / self.batch
        cases = self.cases[np.searchsorted(self.chances, draws * self.chances[-1])]
        rows = self.rows[cases].astype(np.float32)
        if self.mirror:
            size = self.network.image_size
            for row in rows:
                axes = tuple(np.flatnonzero(self.random.random(3) < 0.5).tolist())
                row[:size] = np.flip(row[:size].reshape(self.network.image_shape), axes).flatten()
        device = self.network.centre.device
        logits = self.network.logits(self.network.features(torch.from_numpy(rows).to(device)))
        targets = np.where(self.seen[:, cases], self.targets[cases], UNLABELLED)
        return self.prior * self.network.head_weight() + nn.functional.cross_entropy(
            logits,
            torch.from_numpy(targets).to(device),
            ignore_index=UNLABELLED,
            label_smoothing=LABEL_SMOOTHING,
        )
