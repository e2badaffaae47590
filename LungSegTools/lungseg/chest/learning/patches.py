"""Random patches of labelled CTs, as other scanners and other patients would show them."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from lungseg.imaging.volume import Grid

# Finer slices than this can be made to look thick, and turned any way.
THIN_MM = 2.1


@dataclass(frozen=True)
class Example:
    """`channels` (channel, z, y, x) on `grid`: HU, the target, the weight of each voxel, lung and lumen.

    Each entry of `places` is a share of the patches and the points that they are centred on.
    """

    grid: Grid
    channels: torch.Tensor
    places: tuple[tuple[float, np.ndarray], ...]
    slice_mm: float


@dataclass(frozen=True)
class Sampling:
    """Patches of `shape` voxels, which are `zoom` (lowest and highest logarithm) times `spacing_mm` wide."""

    shape: tuple[int, int, int]
    spacing_mm: tuple[float, float, float]
    zoom: tuple[float, float]
    # The spread of the tilt that half of the thin patches get, in radians.
    tilt: float
    thickest_mm: float
    # The share of patches that are neither turned around nor mirrored, for what is known by its place.
    upright: float = 0.0


def patches_of(example: Example, sampling: Sampling, count: int, random: np.random.Generator) -> torch.Tensor:
    """Turned, mirrored and rescaled patches, shape (count, channel, z, y, x)."""
    shares = np.array([share for share, _ in example.places])
    centres = np.array(
        [
            random.choice(example.places[n][1])
            for n in random.choice(len(shares), count, p=shares / shares.sum())
        ]
    )
    half_mm = np.array(sampling.shape[::-1]) * sampling.spacing_mm[::-1] / 2
    centres = centres + random.normal(0, half_mm / 3, (count, 3))
    tilts = np.where(random.random((count, 1)) < 0.5 * (example.slice_mm < THIN_MM), sampling.tilt, 0.1)
    is_free = random.random((count, 1)) >= sampling.upright
    turn = Rotation.from_rotvec(np.array([0, 0, 1]) * random.uniform(0, 2 * np.pi, (count, 1)) * is_free)
    turn *= Rotation.from_rotvec(random.normal(0, np.where(is_free, tilts, 0.13), (count, 3)))
    mirrors = np.where(is_free[:, None], random.choice([-1, 1], (count, 1, 3)), 1)
    sizes = np.exp(random.uniform(*sampling.zoom, (count, 1, 1)) + random.normal(0, 0.07, (count, 1, 3)))
    # grid_sample counts from -1 to 1 along (x, y, z), in both the patch and the scan.
    grid = example.grid
    to_unit = 2 / (np.array(grid.shape) - 1)
    linear = (
        to_unit[:, None]
        * np.linalg.inv(grid.index_to_ras[:3, :3])
        @ (turn.as_matrix() * mirrors * sizes * half_mm)
    )
    affine = np.concatenate([linear, (to_unit * grid.to_index(centres) - 1)[..., None]], axis=2)[:, ::-1]
    theta = torch.tensor(affine.copy(), dtype=torch.float32, device=example.channels.device)
    at = functional.affine_grid(theta, [count, 1, *sampling.shape], align_corners=False)
    drawn = functional.grid_sample(
        example.channels[None], at.flatten(0, 1)[None], padding_mode="border", align_corners=True
    )
    return drawn[0].unflatten(1, (count, -1)).transpose(0, 1)


def smooth_noise(like: torch.Tensor, cells: int) -> torch.Tensor:
    """Noise of about unit spread on patches (count, z, y, x), with `cells` hills along each side."""
    coarse = torch.randn(len(like), 1, *[cells + 1] * 3, device=like.device)
    return 1.6 * functional.interpolate(coarse, like.shape[1:], mode="trilinear", align_corners=True)[:, 0]


def blurred(values: torch.Tensor, axes: tuple[int, ...] = (1, 2, 3)) -> torch.Tensor:
    for axis in axes:
        padded = torch.cat([values.narrow(axis, 0, 1), values, values.narrow(axis, -1, 1)], axis)
        size = values.shape[axis]
        values = (padded.narrow(axis, 0, size) + padded.narrow(axis, 2, size)) / 4 + values / 2
    return values


def other_scanner(
    hu: torch.Tensor, example: Example, sampling: Sampling, random: np.random.Generator
) -> torch.Tensor:
    """Patches (count, z, y, x) with another kernel, dose, slice thickness and lung density, or with streaks."""
    if random.random() < 0.25:
        return hu
    hu = hu + random.triangular(-1.0, -0.2, 1.4) * (hu - blurred(hu, (2, 3)))
    noise = torch.randn_like(hu)
    hu = hu + abs(random.normal(0, 22)) * (2 * blurred(noise, (2, 3)) if random.random() < 0.6 else noise)
    if random.random() < 0.15:
        hu = hu + random.uniform(20, 130) * _streaks(hu, random)
    if random.random() < (0.55 if example.slice_mm < THIN_MM else 0.15):
        count = round(hu.shape[1] * sampling.spacing_mm[0] / random.uniform(2, sampling.thickest_mm))
        slices = functional.interpolate(
            blurred(hu, (1,))[:, None], (min(count, hu.shape[1]), *hu.shape[2:]), mode="area"
        )
        hu = functional.interpolate(slices, hu.shape[1:], mode="trilinear")[:, 0]
    # A power curve darkens the lung as emphysema does, or brightens it as breathing out does.
    density = (hu + 1024).clamp(min=0) / 1050
    power = torch.exp(random.normal(0, 0.16) + abs(random.normal(0, 0.06)) * smooth_noise(hu, 3))
    return 1050 * density.clamp(max=1) ** power + 1050 * (density - 1).relu() - 1024 + random.normal(0, 15)


def _streaks(hu: torch.Tensor, random: np.random.Generator) -> torch.Tensor:
    """Rays within some of the slices, from a piece of metal near the patch."""
    y, x = (torch.linspace(-1, 1, side, device=hu.device) + random.normal(0, 1.5) for side in hu.shape[2:])
    angle = torch.atan2(y[:, None], x)
    phases = 7 * torch.rand(len(hu), hu.shape[1] // 4 + 1, 6, 1, 1, device=hu.device)
    rays = torch.sin(angle * torch.rand_like(phases) * 3 * hu.shape[3] + phases).sum(dim=2) / 1.7
    return (rays * (phases[:, :, 0] < 4)).repeat_interleave(4, dim=1)[:, : hu.shape[1]]
