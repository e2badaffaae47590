"""Train the weights that a 3D vessel network starts from, on generated vessels of every kind and on no real data.

python benchmarks/vessels_pretrain.py LungSegTools/lungseg/vessels/learning/start.safetensors [STEPS]
"""

import sys
from collections.abc import Iterator

import numpy as np
import torch
from scipy import ndimage
from vessels_generated import bent_tube

from lungseg.networks.model_file import save_model
from lungseg.vessels.classes import BACKGROUND, VESSEL
from lungseg.vessels.learning.examples import Crop
from lungseg.vessels.learning.fitting import Examples, fit
from lungseg.vessels.learning.grey_levels import GreyLevels
from lungseg.vessels.learning.network import VesselNet
from lungseg.vessels.learning.options import Method, Options
from lungseg.vessels.learning.start import KIND, NARROW

SHAPE, ANATOMIES, LOOKS = (56, 56, 56), 60, 4


def crops(rng: np.random.Generator) -> Iterator[Crop]:
    """One arrangement of vessels, in several looks: dark or bright, with a wall or without, among blobs and sheets."""

    def noise(blur: float) -> np.ndarray:
        field = ndimage.gaussian_filter(rng.standard_normal(SHAPE, np.float32), blur, truncate=2.5)
        return field / field.std()

    tubes = []
    for radius in sorted(0.9 * 9 ** (rng.random(rng.integers(8, 18)) ** 1.8), reverse=True):
        ratio = rng.uniform(2, 7) if radius > 2.5 and rng.random() < 0.4 else rng.uniform(1, 1.4)
        tubes.append(bent_tube(rng, SHAPE, radius, ratio, rng.integers(20, 45), bend=rng.uniform(7, 20)))
    labels = np.full(SHAPE, BACKGROUND, np.uint8)
    for voxels, _ in tubes:
        labels[*voxels.T] = VESSEL
    for _ in range(LOOKS):
        wall = rng.choice([1, -1], p=[0.65, 0.35])
        lumen = wall if rng.random() < 0.5 else -wall * rng.uniform(0, 1.2)
        image = rng.uniform(0, 0.2) * noise(rng.uniform(1, 3))
        if rng.random() < 0.5:
            image += (
                rng.uniform(-0.3, 0.6)
                * wall
                * ((abs(noise(rng.uniform(2, 5))) < rng.uniform(0.2, 0.6)) - 0.3)
            )
        if rng.random() < 0.7:
            image += wall * rng.uniform(0.5, 1.2) * (noise(rng.uniform(1, 3.5)) > rng.uniform(2.2, 3.2))
        for voxels, in_lumen in tubes:
            image[*voxels.T] = np.where(in_lumen, lumen, wall) * rng.uniform(0.6, 1.3)
        image = ndimage.gaussian_filter(image, rng.uniform(0.4, 1.0, 3)) + rng.uniform(0.05, 0.4) * noise(0.4)
        image += rng.uniform(0, 0.3) * noise(8)
        levels = GreyLevels(
            float(image.mean() + 0.4 * image.std() * rng.normal()), float(image.std() * rng.uniform(0.7, 1.6))
        )
        yield Crop(image, levels, labels)


def main(output: str, steps: str = "8000") -> None:
    torch.manual_seed(0)
    rng, network = np.random.default_rng(1000), VesselNet(width=NARROW)
    examples = Examples([crop for _ in range(ANATOMIES) for crop in crops(rng)], isotropic=True)
    losses, _ = fit(network, examples, Options(method=Method.SUPERVISED, steps=int(steps), minutes=np.inf))
    save_model(output, KIND, network.state_dict(), {"steps": len(losses)})
    print("Loss:", *(f"{part.mean():.3f}" for part in np.array_split(losses, 10)))


if __name__ == "__main__":
    main(*sys.argv[1:])
