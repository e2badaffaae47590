"""Speed and memory of the vessel tools.

    python benchmarks/vessels_speed.py peers | measure | size SLICES FOLDER | suggest ../shared/data/vessels

`peers` needs MONAI. Speed does not depend on the weights, so there they are random.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

from lungseg.vessels.classes import BACKGROUND, VESSEL
from lungseg.vessels.phantom import make_vessels
from lungseg.vessels.stores.opening import open_source
from lungseg.vessels.stores.source import Source

SIDE = 1838  # of the paper's volumes


def speed(name: str, run: Callable[[np.ndarray], object], image: np.ndarray) -> None:
    start = time.process_time()
    run(image)
    rate = image.size / (time.process_time() - start) / 1e6
    print(f"{name:<48}{rate:8.3f} million voxels a CPU second", flush=True)


def peers() -> None:
    import torch
    from monai_peer import sliding_window_inference

    from lungseg.networks.blocks import fold_batch_norm
    from lungseg.vessels.learning.examples import Crop
    from lungseg.vessels.learning.grey_levels import GreyLevels
    from lungseg.vessels.learning.model import Predictor
    from lungseg.vessels.learning.network import VesselNet
    from lungseg.vessels.prediction import predict_region

    torch.set_num_threads(1)
    image = np.random.default_rng(0).standard_normal((256, 384, 384), np.float32)
    ours, network = (
        Predictor.of(fold_batch_norm(VesselNet(width=16)), "cpu", frozen=True),
        VesselNet(width=16).eval(),
    )
    source = Source.of_array(image)
    speed("lungseg", lambda _: predict_region(ours, source, GreyLevels(0, 1), source.box), image)

    @torch.inference_mode()
    def monai(array: np.ndarray) -> torch.Tensor:
        inputs = torch.from_numpy(Crop(array, GreyLevels(0, 1)).inputs(source.box))
        return sliding_window_inference(inputs[None], 128, 1, network, mode="gaussian")

    speed("MONAI, 128 voxel windows, default overlap", monai, image)


def measuring() -> None:
    """A sparse network in 34 million voxels. The peer only thins it and takes distances, and builds no graph."""
    from skimage.morphology import skeletonize

    from lungseg.vessels.measures.morphometry import measure

    mask = np.tile(np.pad(make_vessels(seed=2)[1], ((0, 64), (0, 0), (0, 0))), (1, 4, 4))
    speed("lungseg", lambda m: measure(Source.of_array(m, voxel_um=1)).summary(), mask)
    speed("scikit-image and SciPy", lambda m: ndimage.distance_transform_edt(m)[skeletonize(m)], mask)


def command(*arguments: object) -> None:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "lungseg", "vessels", *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(
        f"{arguments[0]}: {time.perf_counter() - start:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} CPU s,"
        f" peak {usage.ru_maxrss / 2**20:.2f} GB",
        flush=True,
    )


def size(slices: int, folder: Path) -> None:
    """Segment a TIFF stack of a round sample in noisy medium or, if that is done, measure the result."""
    stack, model = folder / f"stack-{slices}", folder / "model.safetensors"
    if not model.exists():
        command("sample", "-o", folder)
        command("train", folder / "image.tif", folder / "labels.tif", "-o", model, "--steps", 200)
    if not stack.exists():
        stack.mkdir()
        tile = np.pad(make_vessels(seed=1)[0], [(0, slices), (0, 0), (0, 0)], "reflect")
        medium = np.random.default_rng(0).normal(20_000, 500, (SIDE, SIDE)).astype(np.uint16)
        inside = np.hypot(*(np.indices(medium.shape) - SIDE / 2)) < SIDE / 4
        for z in range(slices):
            tissue = np.pad(tile[z], (0, SIDE - tile.shape[1]), "reflect")
            tifffile.imwrite(stack / f"{z}.tif", np.where(inside, tissue, np.roll(medium, 7 * z, axis=0)))
    output = folder / f"vessels-{slices}.ome.zarr"
    command(
        *(
            ("measure", output)
            if output.exists()
            else ("predict", model, stack, "-o", output, "--voxel-size", 2.5)
        )
    )


def strokes(truth: np.ndarray, seed: int = 0) -> np.ndarray:
    """Simulated first strokes on two slices: up to five vessel sections each, and a grid of background lines."""
    rng, labels = np.random.default_rng(seed), np.zeros(truth.shape, np.uint8)
    for z in (len(truth) // 3, 2 * len(truth) // 3):
        sections, count = ndimage.label(truth[z])
        lines = (np.indices(truth[z].shape) % 32 < 2).any(axis=0)
        labels[z][lines & ~truth[z]] = BACKGROUND
        labels[z][np.isin(sections, 1 + rng.permutation(count)[:5])] = VESSEL
    return labels


def suggest(data: Path) -> None:
    """From the start of the panel's child process to each overlay, on regions mirrored to 128 voxels a side."""
    from lungseg.vessels.annotation.project import prepare_project
    from lungseg.vessels.paint import PaintStore
    from lungseg.vessels.scores import Overlap

    for name in ("xbrain-{}.nrrd", "octa-{}.tif"):
        sources = [open_source(data / name.format(kind)) for kind in ("image", "labels")]
        image, truth = (each.read(each.box)[:128, :128, :128] for each in sources)
        padding = [(0, 128 - n) for n in image.shape]
        labels = np.pad(strokes(truth > 0), padding)
        scored = np.pad(np.where(truth > 0, VESSEL, BACKGROUND), padding) * ~labels.any(
            axis=(1, 2), keepdims=True
        )
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            tifffile.imwrite(folder / "image.tif", np.pad(image, padding, "reflect"))
            project = prepare_project(str(folder / "image.tif"), folder)
            source = project.open_image()
            PaintStore.open(project.labels_path, source).write(source.box, labels)
            start, found = time.perf_counter(), []
            child = subprocess.Popen([sys.executable, "-c", _CHILD, temporary])
            for number in (1, 2, 3):
                while not (file := folder / f"{number:06}.npy").exists():
                    assert child.poll() is None
                    time.sleep(0.02)
                overlap = Overlap()
                overlap.add(np.load(file)[0] > 127, scored)
                found.append(
                    {"seconds": round(time.perf_counter() - start, 1), "dice": round(overlap.dice, 2)}
                )
            child.kill()
            child.wait()
        print(name.split("-")[0], json.dumps(found), flush=True)


_CHILD = """
import sys
from pathlib import Path
from lungseg.vessels.annotation.project import Project
from lungseg.vessels.annotation.suggesting import write_suggestions
write_suggestions(Project.load(Path(sys.argv[1])), (slice(0, 128),) * 3, Path(sys.argv[1]))
"""

if __name__ == "__main__":
    match sys.argv[1:]:
        case ["peers"]:
            peers()
        case ["measure"]:
            measuring()
        case ["size", slices, folder]:
            size(int(slices), Path(folder))
        case ["suggest", folder]:
            suggest(Path(folder))
        case _:
            sys.exit(__doc__)
