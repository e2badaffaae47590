"""A chest CT made from known anatomy."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lungseg.chest.phantom import vessels
from lungseg.chest.phantom.airway import ACINUS_SPACING_MM, Airway, grow_airway, lumen_radius_mm
from lungseg.chest.phantom.painting import TubePainter
from lungseg.chest.phantom.thorax import BLOOD_HU, HIGH_RAS, LOW_RAS, Thorax, make_thorax, on_grid
from lungseg.chest.phantom.truth import GrownTree, label_maps, visible_tubes
from lungseg.imaging import anatomy
from lungseg.imaging.ct import AIR_HU
from lungseg.imaging.volume import Grid, Volume

PARENCHYMA_HU, WALL_HU, NODULE_HU = -870.0, 10.0, 30.0
_FISSURE_MM = 0.25  # of soft tissue, which a thin slice shows about 120 HU above the lung
_BLUR_MM = 0.45  # the standard deviation of a medium kernel's point spread


@dataclass(frozen=True)
class Phantom(GrownTree):
    """A CT in Hounsfield units with its true label maps, all on one grid."""

    ct: Volume
    lungs: Volume
    nodule: Volume | None
    tubes: Mapping[str, list[vessels.Vessel]]

    def vessel_mask(self, kind: str) -> Volume:
        """The "arteries" or the "veins" with their true names, as far as the voxels resolve them."""
        grid = self.ct.grid
        painter, labels = TubePainter(grid), np.zeros(grid.shape, np.uint8)
        for start, end, radius_mm, label in self.tubes[kind]:
            if radius_mm > 0.55 * np.median(grid.spacing_mm):
                radius_mm = max(radius_mm, 0.7 * grid.spacing_mm.max())
                box, distance = painter.distances(start, end, radius_mm)
                labels[box][(distance <= radius_mm) & (labels[box] == 0)] = label
        return Volume(labels * ~self.airways.array, grid)


def make_phantom(
    *,
    seed: int = 0,
    spacing_mm: ArrayLike = 1.0,
    variants: Collection[str] = (),
    generations: int = 3,
    touching_lungs: bool = False,
    nodule_in: int | None = None,
    nodule_diameter_mm: float = 14.0,
    noise_hu: float = 20.0,
) -> Phantom:
    """A chest of adult size. The same `seed` gives the same anatomy at every spacing.

    `spacing_mm` is one number or (superior, anterior, right). `variants` are keys of `patterns.VARIANTS`.
    The airway shows `generations` below the segmental bronchi, as far as the spacing resolves them.
    `nodule_in` is the label of the segment that holds a solid nodule.
    """
    rng = np.random.default_rng(seed)
    thorax = make_thorax(rng, touching_lungs=touching_lungs)
    lattice = Grid.upright(LOW_RAS, HIGH_RAS, ACINUS_SPACING_MM)
    airway = grow_airway(thorax.lobes(lattice), thorax.hila, variants, rng)
    grid = Grid.upright(LOW_RAS, HIGH_RAS, spacing_mm)
    truth = label_maps(airway, thorax.lobes(grid), generations)
    sides = np.array([0, *(lobe.side for lobe in anatomy.LOBES.values())], np.uint8)

    image = _tissues(thorax, grid)
    painter = TubePainter(grid)
    tubes = {"arteries": vessels.arteries(airway, thorax.hila), "veins": vessels.veins(airway, thorax.hila)}
    for start, end, radius_mm, _ in tubes["arteries"] + tubes["veins"]:
        if radius_mm > 0.3 * grid.spacing_mm.min():
            painter.blend(image, start, end, radius_mm, BLOOD_HU)
    painter.blend_threads(image, vessels.arterioles(airway, rng), vessels.ARTERIOLE_RADIUS_MM, BLOOD_HU)
    nodule = None
    if nodule_in is not None:
        centre = _deepest_point(airway, nodule_in)
        painter.blend(image, centre, centre, nodule_diameter_mm / 2, NODULE_HU)
        box, distance = painter.distances(centre, centre, nodule_diameter_mm / 2)
        nodule = Volume(np.zeros(grid.shape, bool), grid)
        nodule.array[box] = distance <= nodule_diameter_mm / 2
    bronchi = [
        (t.start_ras, t.end_ras, lumen_radius_mm(t.share)) for t in visible_tubes(airway, grid, generations)
    ]
    for start, end, radius_mm in bronchi:
        painter.blend(image, start, end, radius_mm + vessels.wall_mm(radius_mm), WALL_HU)
    for start, end, radius_mm in bronchi:
        painter.blend(image, start, end, radius_mm, AIR_HU)

    ct = Volume(_scanned(image, grid, noise_hu, rng), grid)
    return Phantom(**vars(truth), ct=ct, lungs=ct.like(sides[truth.lobes.array]), nodule=nodule, tubes=tubes)


def _tissues(thorax: Thorax, grid: Grid) -> np.ndarray:
    """The chest without its airways and vessels."""
    edge_mm = float(grid.spacing_mm.mean())

    def sheet(outline: np.ndarray) -> np.ndarray:
        return np.clip(1 - np.abs(outline) / edge_mm, 0, None) * (_FISSURE_MM / edge_mm)

    def inside(outline: Volume) -> np.ndarray:
        return np.clip(0.5 - on_grid(outline, grid) / edge_mm, 0, 1)

    oblique, midline = on_grid(thorax.oblique, grid), on_grid(thorax.midline, grid)
    pleura = sheet(oblique) + sheet(on_grid(thorax.horizontal, grid)) * ((oblique > 0) & (midline > 0))
    pleura += 2 * sheet(midline)  # four layers, where the lungs touch
    # Lying on the back compresses the posterior lung.
    gravity = np.linspace(25, -25, grid.shape[1], dtype=np.float32)[:, None]
    image = on_grid(thorax.tissue_hu, grid)
    image += inside(thorax.lungs) * (PARENCHYMA_HU * (1 - pleura) + gravity - image)
    image += (1 - inside(thorax.body)) * (AIR_HU - image)
    return image


def _deepest_point(airway: Airway, segment: int) -> np.ndarray:
    depth = ndimage.distance_transform_edt(airway.acini.array // 10 == segment)
    return airway.acini.grid.to_ras(np.unravel_index(depth.argmax(), depth.shape))


def _scanned(image: np.ndarray, grid: Grid, noise_hu: float, rng: np.random.Generator) -> np.ndarray:
    """`image` as a scanner shows it: blurred, with noise of `noise_hu` that the same blur correlates."""
    sigma = _BLUR_MM / grid.spacing_mm
    impulse = np.pad(np.ones((1, 1, 1)), 8)
    gain = float(np.linalg.norm(ndimage.gaussian_filter(impulse, sigma, truncate=3)))
    image += rng.standard_normal(image.shape, np.float32) * (noise_hu / gain)
    return np.maximum(np.rint(ndimage.gaussian_filter(image, sigma, truncate=3)), -1024).astype(np.int16)
