"""Training nnU-Net v2 on the same crops, with its own planner, loader, augmentation, loss and optimiser."""

import io
import json
import multiprocessing.dummy
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import nn

from lungseg import progress
from lungseg.errors import InputError, import_extra
from lungseg.imaging.io import write_volume
from lungseg.imaging.volume import Volume
from lungseg.networks.devices import on_gpu_or_cpu
from lungseg.networks.model_file import load_model, save_model
from lungseg.networks.training import Checkpoint
from lungseg.vessels.classes import CLASSES, UNKNOWN
from lungseg.vessels.learning.examples import Crop
from lungseg.vessels.learning.fitting import Examples, budget_of, classes_in, dice_on
from lungseg.vessels.learning.model import Model, Predictor
from lungseg.vessels.learning.nnunet_prediction import SHAPE_KEYS, predictor
from lungseg.vessels.learning.options import Options

_DATASET, _CONFIGURATION = "Dataset001_Vessels", "3d_fullres"
_CHECKPOINT_KIND = "resuming nnU-Net"
# The planner sizes patches to a GPU's memory. At its default of 8 GB a CPU manages a few steps in ten minutes.
CPU_MEMORY_TARGET_GB = 0.25


def write_dataset(crops: Sequence[Crop], folder: Path) -> dict[str, Any]:
    """nnU-Net's raw layout, with unannotated voxels as its ignore label. Images are normalised already."""
    classes = classes_in(crops)
    numbers = {
        "background": 0,
        **{CLASSES[label].name: n for n, label in enumerate(classes, 1)},
        "ignore": len(classes) + 1,
    }
    for index, crop in enumerate(crops):
        labels = np.select([crop.labels == label for label in (*classes, UNKNOWN)], range(1, len(numbers)))
        image = Volume.from_ijk(crop.levels.normalise(crop.image), np.eye(4))
        write_volume(image, folder / "imagesTr" / f"crop{index}_0000.nrrd")
        write_volume(image.like(labels.astype(np.uint8)), folder / "labelsTr" / f"crop{index}.nrrd")
    description = {
        "channel_names": {"0": "nonorm"},
        "labels": numbers,
        "numTraining": len(crops),
        "file_ending": ".nrrd",
    }
    (folder / "dataset.json").write_text(json.dumps(description), encoding="utf-8")
    return description


@contextmanager
def _private_folders() -> Iterator[Path]:
    """nnU-Net finds its folders in the environment, and prints a great deal."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        names = {f"nnUNet_{name}": str(Path(folder) / name) for name in ("raw", "preprocessed", "results")}
        names |= {"nnUNet_n_proc_DA": "1", "nnUNet_compile": "false", "nnUNet_wandb_enabled": "0"}
        with mock.patch.dict(os.environ, names), redirect_stdout(io.StringIO()):
            yield Path(folder)


def _threads_for_processes() -> AbstractContextManager[object]:
    """A spawned process takes longer to import nnU-Net than to do its work, and runs the caller's script again."""
    return mock.patch("multiprocessing.get_context", return_value=multiprocessing.dummy)


def _prepared_trainer(crops: Sequence[Crop], root: Path, device: torch.device, initial: Model | None) -> Any:
    from nnunetv2.experiment_planning import plan_and_preprocess_api as api
    from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

    description = write_dataset(crops, root / "raw" / _DATASET)
    with _threads_for_processes():
        api.extract_fingerprint_dataset(1, num_processes=1, verbose=False, show_progress_bar=False)
    target_gb = CPU_MEMORY_TARGET_GB if device.type == "cpu" else None
    plans, name = api.plan_experiment_dataset(1, gpu_memory_target_in_gb=target_gb)
    if _CONFIGURATION not in plans["configurations"]:
        raise InputError("nnU-Net plans no 3D network for single slices; use another method.")
    if initial:
        configuration = plans["configurations"][_CONFIGURATION]
        configuration["patch_size"] = initial.architecture["patch"]
        configuration["architecture"]["arch_kwargs"] |= {key: initial.architecture[key] for key in SHAPE_KEYS}
    shutil.copy(root / "raw" / _DATASET / "dataset.json", root / "preprocessed" / _DATASET)
    preprocessor = DefaultPreprocessor(verbose=False)
    preprocessor.show_progress_bar = False
    with _threads_for_processes():
        preprocessor.run(1, _CONFIGURATION, name, 1)
    trainer = nnUNetTrainer(plans | {"continue_training": False}, _CONFIGURATION, "all", description, device)
    trainer.initialize()
    return trainer


def fit(
    examples: Examples, options: Options, initial: Model | None, checkpoint: Checkpoint | None
) -> tuple[dict[str, Any], dict[str, torch.Tensor], list[float], list[tuple[int, float]]]:
    """Architecture, weights, losses and the final validation score. The schedule is fitted to the budget."""
    import_extra("nnunetv2", extra="nnunet")
    if initial and list(initial.classes) != classes_in(examples.labelled):
        raise InputError("nnU-Net cannot go on with other classes than it has learnt; train it anew.")
    return on_gpu_or_cpu(options.device, lambda device: _fit(examples, options, initial, checkpoint, device))


def _fit(
    examples: Examples,
    options: Options,
    initial: Model | None,
    checkpoint: Checkpoint | None,
    device: torch.device,
) -> tuple[dict[str, Any], dict[str, torch.Tensor], list[float], list[tuple[int, float]]]:
    budget = budget_of(options)
    np.random.seed(options.seed)
    progress.report("Planning nnU-Net")
    with _private_folders() as root:
        trainer = _prepared_trainer(examples.labelled, root, device, initial)
        network, plan = trainer.network, trainer.configuration_manager
        architecture = {key: plan.network_arch_init_kwargs[key] for key in SHAPE_KEYS} | {
            "patch": plan.patch_size,
            "classes": classes_in(examples.labelled),
        }
        architecture = json.loads(json.dumps(architecture, default=int))
        state: dict[str, Any] = {"key": checkpoint and checkpoint.key, "seconds": 0.0, "losses": []}
        if initial:
            network.load_state_dict(initial.weights)
        if checkpoint and checkpoint.path.exists():
            weights, saved = load_model(checkpoint.path, _CHECKPOINT_KIND)
            if saved["key"] == checkpoint.key:
                network.load_state_dict(weights)
                state = saved
                progress.note(f"Resuming at step {len(state['losses'])}.")
        # On a CPU, processes that augment would only compete with the training.
        os.environ.update(nnUNet_n_proc_DA="0" if device.type == "cpu" else str(min(os.cpu_count() or 1, 12)))
        batches = trainer.get_dataloaders()[0]
        start, last_saved = budget.clock() - state["seconds"], state["seconds"]
        while (spent := budget.spent(len(state["losses"]), state["seconds"])) < 1:
            progress.report("Training nnU-Net", spent)
            trainer.lr_scheduler.step(spent * trainer.num_epochs)
            state["losses"].append(float(trainer.train_step(next(batches))["loss"]))
            state["seconds"] = budget.clock() - start
            if checkpoint and state["seconds"] - last_saved > checkpoint.every_seconds:
                last_saved = state["seconds"]
                save_model(checkpoint.path, _CHECKPOINT_KIND, _weights(network), state)
    if checkpoint:
        checkpoint.path.unlink(missing_ok=True)
    weights, scores = _weights(network), []
    if examples.validation:
        run = Predictor(*predictor(architecture, weights, device.type))
        scores = [(len(state["losses"]), dice_on(examples.validation, run))]
    return architecture, weights, state["losses"], scores


def _weights(network: nn.Module) -> dict[str, torch.Tensor]:
    """Copies, since nnU-Net lists each layer under several names and safetensors refuses shared memory."""
    return {name: tensor.cpu().clone() for name, tensor in network.state_dict().items()}
