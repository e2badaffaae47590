"""What the lobe V-Net learns from: real lobe shapes, with their fissures moved, partly hidden and imitated."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn import functional

from lungseg.bronchi.names.lobar import name_lobar_bronchi
from lungseg.chest.lobe_network import (
    CELLS,
    CHANNEL_LOBES,
    FISSURE_BLUR_MM,
    FISSURE_GAIN,
    bronchus_points,
    cell_centres,
    cell_grid,
    network_input,
)
from lungseg.chest.voxel_networks import FISSURES
from lungseg.imaging import morphology
from lungseg.imaging.anatomy import RIGHT
from lungseg.imaging.resample import reoriented, resample, upright
from lungseg.imaging.volume import Volume
from lungseg.trees.tree import Tree

EXAMPLE_MM = 3.0
# The lobes are continued this far beyond the lung, so that their borders can move within it.
BEYOND_MM = 24.0
# Bronchi keep about this far from a fissure.
BRONCHUS_DEPTH_MM = 6.0
# How often a lung whose fissures are known is shown with them and with its own bronchi, in place of imitated ones.
AS_SEEN_SHARE = 0.7


@dataclass(frozen=True)
class Example:
    """One lung. `depths_mm` (3, z, y, x) is how far each voxel lies within each lobe; negative outside it."""

    side: int
    lung: torch.Tensor
    depths_mm: torch.Tensor
    # The channel (1 to 3) of the lobe that each voxel lies well inside, else 0.
    cores: Volume
    outline_ras: np.ndarray
    bronchi: list[np.ndarray]
    # The fissures as the network was shown them in this patient's CT, if that is known.
    fissures: torch.Tensor | None = None


def examples_seen_in(ct: Volume, lobes: Volume, tree: Tree, *, device: str = "auto") -> list[Example]:
    """One example for each lung, with the fissures that its CT shows."""
    lungs = upright(lobes.trimmed(3), EXAMPLE_MM)
    found = FISSURES.probability(reoriented(ct), lungs.like(lungs.array > 0), device=device)
    return examples_of(lobes, tree, found.like(found.array * (resample(lobes, found.grid).array > 0)))


def examples_of(lobes: Volume, tree: Tree, fissures: Volume | None = None) -> list[Example]:
    """One example for each lung. `fissures` is their probability."""
    if fissures is not None:
        spread = FISSURE_BLUR_MM / fissures.grid.spacing_mm
        blurred = ndimage.gaussian_filter(fissures.array.astype(np.float32), spread, truncate=2.5)
        fissures = fissures.like((FISSURE_GAIN * blurred).clip(max=1))
    labels = name_lobar_bronchi(tree, lobes).labels
    examples = []
    for side, channel_lobes in CHANNEL_LOBES.items():
        channel_of = np.zeros(6, np.uint8)
        channel_of[list(channel_lobes)] = 1, 2, 3
        channel_of[0] = 0
        lung = lobes.like(channel_of[lobes.array]).trimmed(BEYOND_MM)
        if not lung.array.any():
            continue
        lung = upright(lung, EXAMPLE_MM)
        inside = lung.array > 0
        nearest = morphology.continued(lung.array, inside)
        depths = np.array([_signed_depth_mm(nearest == channel) for channel in (1, 2, 3)])
        cores = nearest * (inside & (depths.max(axis=0) > BRONCHUS_DEPTH_MM))
        examples.append(
            Example(
                side,
                torch.from_numpy(ndimage.gaussian_filter(inside.astype(np.float32), 0.5)),
                torch.from_numpy(depths),
                lung.like(cores),
                lung.grid.to_ras(np.argwhere(inside & morphology.grown(~inside))),
                bronchus_points(tree, labels, side, channel_lobes),
                torch.from_numpy(resample(fissures, lung.grid, linear=True).array).float()
                if fissures
                else None,
            )
        )
    return examples


def _signed_depth_mm(mask: np.ndarray) -> np.ndarray:
    within, without = (np.minimum(morphology.depth_mm(part, EXAMPLE_MM), 99) for part in (mask, ~mask))
    return ndimage.gaussian_filter(np.where(mask, within - EXAMPLE_MM / 2, EXAMPLE_MM / 2 - without), 0.8)


def varied(example: Example, random: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    """The network's input and target for a bent, turned and perhaps cut-off copy of a lung."""
    centre = example.outline_ras.mean(axis=0)
    stretch = np.exp(random.normal(0, 0.09, 3) + np.array([0, 0, random.normal(-0.08, 0.12)]))
    matrix = _turn(random, 0.09) @ (np.diag(stretch) + random.normal(0, 0.05, (3, 3)))
    waves, phases = random.normal(0, 1 / 55, (3, 4)), random.uniform(0, 7, 4)
    sizes = random.normal(0, 3, (4, 3))

    def moved(points: np.ndarray) -> np.ndarray:
        return (points + np.sin(points @ waves + phases) @ sizes - centre) @ matrix.T

    outline = moved(example.outline_ras)
    low, high = outline.min(axis=0), outline.max(axis=0)
    if random.random() < 0.12:
        kept = [random.uniform(-0.2, 0.25), random.uniform(0.78, 1.2)]
        low[2], high[2] = np.interp(kept, [0, 1], [low[2], high[2]])
    centres = cell_centres(cell_grid(low, high, example.side))
    source = (centres.numpy() @ np.linalg.inv(matrix).T + centre).astype(np.float32)
    source -= np.sin(source @ waves.astype(np.float32) + phases.astype(np.float32)) @ sizes.astype(np.float32)
    inside = _sampled(example, example.lung[None], source, "zeros")[0]
    if example.fissures is not None and random.random() < AS_SEEN_SHARE:
        seen = _sampled(example, example.fissures[None], source, "zeros")[0]
        own, is_whole = [*map(moved, example.bronchi)], bool((example.cores.array == 2).any())
        shares = (_sampled(example, example.depths_mm, source, "border") / 2).softmax(dim=0)
        return network_input(
            centres, inside.ravel(), seen.ravel(), own, example.side, is_whole
        ), shares * inside

    # A lobe that shrinks or swells takes its fissure and its bronchi along, within the same chest wall.
    far = random.choice([0.3, 1, 2], p=[0.4, 0.35, 0.25])
    turn, shift = _turn(random, far * np.array([0.2, 0.07, 0.1])), far * random.normal(0, [2, 9, 9])
    depths = _sampled(example, example.depths_mm, (source - centre - shift) @ turn + centre, "border")
    bronchi = _other_bronchi(example, random)
    shifted = [(points - centre) @ turn.T + centre + shift for points in bronchi]
    bronchi = [moved(points[np.abs(points - centre).max(axis=1, initial=0) < 160]) for points in shifted]
    has_middle = example.side == RIGHT and random.random() < 0.8
    shares = (depths / 2).softmax(dim=0)
    if example.side == RIGHT and not has_middle:
        # A right lung with two lobes, as after a lobectomy.
        shares, depths = torch.stack([shares[0] + shares[1], 0 * shares[1], shares[2]]), depths[2:]
        bronchi[:2] = np.concatenate(bronchi[:2]), bronchi[1][:0]
    fissures = _as_found(depths, centres, random)
    inputs = network_input(centres, inside.ravel(), fissures.ravel(), bronchi, example.side, has_middle)
    return inputs, shares * inside


def _turn(random: np.random.Generator, spread: float | np.ndarray) -> np.ndarray:
    return Rotation.from_rotvec(random.normal(0, spread, 3)).as_matrix()


def _sampled(example: Example, maps: torch.Tensor, points_ras: np.ndarray, padding: str) -> torch.Tensor:
    grid = example.cores.grid
    at = torch.from_numpy(grid.to_index(points_ras) / (np.array(grid.shape) - 1) * 2 - 1).float().flip(1)
    return functional.grid_sample(maps[None], at.reshape(1, *CELLS, 3), "bilinear", padding, True)[0]


def _as_found(
    depths_mm: torch.Tensor, centres_ras: torch.Tensor, random: np.random.Generator
) -> torch.Tensor:
    """The fissures as a network finds them: faint, with gaps, and beside scars and accessory fissures."""

    def noise(hills: int) -> torch.Tensor:
        coarse = torch.from_numpy(random.normal(0, 1.6, (1, 1, *[hills + 1] * 3))).float()
        return functional.interpolate(coarse, CELLS, mode="trilinear", align_corners=True)[0, 0]

    def sheet(distance_mm: torch.Tensor, bias: float) -> torch.Tensor:
        strength = torch.sigmoid(2 * (bias + noise(3) + 0.4 * noise(9))) * random.uniform(0.5, 1.1)
        return strength * torch.exp(-0.5 * (distance_mm / random.uniform(3, 4.5)) ** 2)

    if random.random() < 0.1:
        return torch.zeros(CELLS)
    found = sheet(depths_mm[-1], random.normal(1, 1.2))
    if len(depths_mm) > 1:
        horizontal = sheet(depths_mm[0], random.normal(0.3, 1.5)) * torch.sigmoid(-depths_mm[2] / 2)
        found = torch.maximum(found, horizontal)
    for _ in range(random.poisson(1.3)):
        offsets = centres_ras - centres_ras[int(random.integers(len(centres_ras)))]
        height = (offsets @ torch.from_numpy(_turn(random, 9)[0]).float()).reshape(CELLS) + 5 * noise(2)
        within = torch.sigmoid((random.uniform(15, 75) - offsets.norm(dim=1)) / 4).reshape(CELLS)
        found = torch.maximum(found, sheet(height, random.normal(0.3, 1)) * within)
    return (found + random.uniform(0, 0.12) * (noise(14) - 0.5).relu()).clamp(max=1)


def _other_bronchi(example: Example, random: np.random.Generator) -> list[np.ndarray]:
    """The bronchi as a deeper or a poorer segmentation would show them, now and then with a wrong name."""
    bronchi = list(example.bronchi)
    branches = random.integers(2, 24) if random.random() < 0.6 else 0
    reach, lost = random.uniform(0.4, 0.95), random.choice([0.05, 1], p=[0.93, 0.07])
    for channel, points in enumerate(bronchi[:3]):
        core = np.argwhere(example.cores.array == channel + 1)
        if random.random() < lost:
            bronchi[channel] = points[:0]
        elif len(points) and len(core) and branches:
            count = branches // (2 if channel == 1 else 1)
            ends = example.cores.grid.to_ras(core[random.integers(len(core), size=count)])
            starts = points[np.linalg.norm(points - ends[:, None], axis=2).argmin(axis=1)]
            steps = np.linspace(0.15, 1, 6)[:, None, None] * reach * random.uniform(0.5, 1, (len(ends), 1))
            lines = (starts + steps * (ends - starts)).reshape(-1, 3)
            bronchi[channel] = np.concatenate([points, lines[example.cores.at(lines) == channel + 1]])
    own, other = random.permutation([0, 1, 2] if example.side == RIGHT else [0, 2])[:2]
    if random.random() < 0.2 and len(points := bronchi[own]):
        wrong = np.linalg.norm(points - random.choice(points), axis=1) < random.uniform(10, 35)
        bronchi[own], bronchi[other] = points[~wrong], np.concatenate([bronchi[other], points[wrong]])
    return bronchi
