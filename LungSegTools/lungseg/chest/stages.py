"""The stages from one CT to its lungs, airways and lobes. Each runs once, and only if something needs it."""

import os
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from lungseg import progress
from lungseg.arteries_veins.reading import read_vessels
from lungseg.bronchi.case.doubts import MIN_SEEN_SHARE, FissureEvidence
from lungseg.bronchi.case.own_vessels import SUPPLIED
from lungseg.bronchi.case.scan import lungs_of
from lungseg.bronchi.centreline import extract_tree, tree_if_any
from lungseg.bronchi.islands import without_islands
from lungseg.bronchi.names.branch_labels import whole_lobes
from lungseg.bronchi.operated import lacks_upper_lobe_bronchus
from lungseg.bronchi.posture import UPSIDE_DOWN, posture_fault
from lungseg.bronchi.vasculature.found import FoundVessels
from lungseg.chest.airways import airways_on, joined_airways
from lungseg.chest.border_check import fissure_evidence, seen_fissures
from lungseg.chest.central_airway import central_airway
from lungseg.chest.header_signs import body_signs, check_header
from lungseg.chest.lungs import builtin_lungs
from lungseg.chest.stage_table import STAGES
from lungseg.chest.thorax import SURVEY_MM, Thorax, find_thorax
from lungseg.errors import InputError
from lungseg.imaging import morphology
from lungseg.imaging.anatomy import LEFT, RIGHT, RUL
from lungseg.imaging.ct import AIR_HU, check_unmasked
from lungseg.imaging.fissure_table import RIGHT_HORIZONTAL
from lungseg.imaging.mask_fit import check_fit
from lungseg.imaging.resample import reoriented, resample, resample_smoothly, upright
from lungseg.imaging.volume import Grid, Volume
from lungseg.networks import registry, taught
from lungseg.trees.tree import Tree

# Bronchi are looked for this near to a lung or to the central airway, which keeps out the gut.
AIRWAY_REACH_MM = 20.0
THRESHOLD = 0.5
# Lungs under this share of an adult's extent are a child's, and are enlarged for the stages.
CHILD_SIZE = 0.72


@dataclass(frozen=True)
class Models:
    """A model for each stage: "auto" (the best installed), "builtin" or a name in the registry.

    `lobes` may also be the path of a model that `lungseg train-lobes` wrote.
    """

    lungs: str = "auto"
    lobes: str = "auto"
    airways: str = "auto"
    device: str = "auto"

    def chosen(self, stage: str) -> str:
        """The name of the model that `stage` will use; raises `InputError` if there is no such model."""
        name = getattr(self, stage)
        if (stage, name.lower()) == ("lobes", "auto") and (adopted := taught.in_use("lobes")):
            return str(adopted)
        if stage != "lobes" or not name.lower().endswith(".safetensors"):
            return registry.choose(stage, name)
        if not Path(name).is_file():
            raise InputError(f"There is no model file {name}; give one that `lungseg train-lobes` wrote.")
        return os.path.abspath(name)  # noqa: PTH100 (a link keeps the name that reports show)


@dataclass(eq=False)
class Stages:
    """Results are on the CT's grid. Masks that the user brings take the place of their stage."""

    ct: Volume
    models: Models
    supplied_lobes: Volume | None = None
    supplied_airways: Volume | None = None
    # The segments that a person says were taken out; None if nobody has said.
    resected: frozenset[int] | None = None
    # The model behind each stage that has run.
    used: dict[str, str] = field(default_factory=dict)
    # What the stages that have run found to say.
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for stage in STAGES:
            self.models.chosen(stage)

    @cached_property
    def lungs(self) -> Volume:
        if self._enlarged:
            return self.ct.like(self._enlarged.lungs.array)
        found = self._lungs
        if found.grid.matches(self.ct.grid):
            return found
        right, left = (
            resample_smoothly(found.like(found.array == side), self.ct.grid, 3) for side in (RIGHT, LEFT)
        )
        labels = right.view(np.uint8)
        labels[left] = LEFT
        return self.ct.like(labels)

    @cached_property
    def airways(self) -> Volume:
        if self.supplied_airways is not None:
            return resample(self._supplied_airways, self.ct.grid)
        if self._enlarged:
            return self.ct.like(self._enlarged.airways.array)
        return airways_on(self.ct.grid, *self._found_airways())

    @cached_property
    def tree(self) -> Tree | None:
        """Traced from the finished mask, so that giving that mask back leads to the same tree."""
        is_found = self.supplied_airways is None
        tree = tree_if_any(self.airways) if is_found else extract_tree(self._supplied_airways)
        if tree and (fault := posture_fault(tree)):
            self._check_header(self.lungs, [fault])
        return tree

    @cached_property
    def lobes(self) -> Volume:
        if self.supplied_lobes is not None:
            self._start("lobes", SUPPLIED)
            check_fit(self.supplied_lobes, self.ct, "lobe")
            return resample(self.supplied_lobes, self.ct.grid)
        if self._enlarged:
            return self.ct.like(self._enlarged.lobes.array)
        model = self.models.chosen("lobes")
        lungs = self.lungs
        if model in registry.MODELS:
            from lungseg.chest.published.lungmask import predict_lobes

            self._start("lobes", model)
            return predict_lobes(self.ct, lungs, device=self.models.device)
        from lungseg.chest.lobe_network import SHIPPED_WEIGHTS
        from lungseg.chest.lobes import builtin_lobe_fields, lobes_from_fields

        tree = self.tree
        self._start("lobes", Path(model).name)
        weights = SHIPPED_WEIGHTS if model == registry.BUILTIN else Path(model)
        working = self._thorax.ct
        divide = partial(
            builtin_lobe_fields,
            self._fissures,
            resample(self._lungs, working.grid),
            tree,
            ct=working,
            weights=weights,
            device=self.models.device,
        )
        fields = divide(missing=whole_lobes(self.resected or ()))
        if self.resected is None and tree and lacks_upper_lobe_bronchus(tree):
            # A blocked bronchus leaves its lobe in place, behind its own fissure.
            horizontal = fissure_evidence(
                lobes_from_fields(fields, upright(lungs.trimmed(), SURVEY_MM)), self._fissures
            ).get(RIGHT_HORIZONTAL)
            if horizontal is None or horizontal.seen_share < MIN_SEEN_SHARE:
                fields = divide(missing={RUL})
        return lobes_from_fields(fields, lungs)

    @cached_property
    def fissure_evidence(self) -> dict[int, FissureEvidence]:
        """For the lobes of any model, or the user's own."""
        return fissure_evidence(self.lobes, self._fissures)

    @property
    def seen_fissures(self) -> Volume:
        return seen_fissures(self._fissures)

    def vessels(self, airway: Tree, bronchi: np.ndarray) -> FoundVessels | None:
        """Given the airway tree and the label of each of its branches."""
        from lungseg.chest.voxel_networks import CODED_ATRIUM, CODED_VESSEL

        self._start("vessels", registry.BUILTIN)
        coded = self._coded_vessels
        lung = resample(self.lungs, coded.grid).array > 0
        is_vessel = coded.array > 0
        odds = (coded.array - CODED_VESSEL) * is_vessel
        return read_vessels(
            coded.like(is_vessel), odds, coded.array == CODED_ATRIUM, lung, airway, bronchi, self.ct.grid
        )

    @property
    def _coded_vessels(self) -> Volume:
        from lungseg.chest.voxel_networks import VESSELS

        if self._enlarged:
            return _scaled(self._enlarged._coded_vessels, self._thorax.size)
        lungs = upright(self.lungs.trimmed(3), SURVEY_MM)
        return VESSELS.probability(
            self._reoriented, lungs.like(np.ones(lungs.grid.shape, bool)), device=self.models.device
        )

    @cached_property
    def _fissures(self) -> Volume:
        """Their probability, within the lungs."""
        from lungseg.chest.voxel_networks import FISSURES

        if self._enlarged:
            return _scaled(self._enlarged._fissures, self._thorax.size)
        lungs = upright(self.lungs.trimmed(3), SURVEY_MM)
        found = FISSURES.probability(self._reoriented, lungs.like(lungs.array > 0), device=self.models.device)
        return found.like(found.array * (resample(self.lungs, found.grid).array > 0))

    @property
    def cut_mm2(self) -> float:
        """The area over which a narrow field of view cuts the lungs; unknown, and 0, if the lobes were supplied."""
        return self._thorax.cut_mm2 if self.supplied_lobes is None else 0.0

    @cached_property
    def _reoriented(self) -> Volume:
        """The CT in one order of axes, whichever it was stored in."""
        turned = reoriented(self.ct)
        return turned.like(np.ascontiguousarray(turned.array))

    @cached_property
    def _thorax(self) -> Thorax:
        progress.report("Finding the chest")
        check_unmasked(self.ct)
        return find_thorax(self._reoriented)

    @cached_property
    def _central(self) -> Volume:
        thorax = self._thorax
        central = central_airway(thorax)
        # It need not be a tree, as in a scan of the lung bases.
        tree = tree_if_any(central)
        faults = [UPSIDE_DOWN if thorax.trachea_is_low else "", posture_fault(tree) if tree else ""]
        self._check_header(thorax.survey.like(thorax.aerated), faults)
        return central

    @cached_property
    def _enlarged(self) -> "Stages | None":
        """The stages of a child's chest at an adult's size, for which every length in them is set."""
        if self.supplied_lobes is not None or (size := self._thorax.size) > CHILD_SIZE:
            return None
        airways = None if self.supplied_airways is None else _scaled(self.supplied_airways, 1 / size)
        return Stages(
            _scaled(self.ct, 1 / size),
            self.models,
            None,
            airways,
            self.resected,
            self.used,
            self.warnings,
        )

    def _check_header(self, lungs: Volume, airway_faults: list[str]) -> None:
        lung = upright(lungs.trimmed(), 2 * SURVEY_MM)
        signs = body_signs(resample(self.ct, lung.grid, outside=AIR_HU).array, lung.array > 0)
        self.warnings += [said for said in check_header(signs, airway_faults) if said not in self.warnings]

    @cached_property
    def _lungs(self) -> Volume:
        if self.supplied_lobes is not None:
            self.used["lungs"] = SUPPLIED
            return lungs_of(self.lobes)
        # These come first to refuse other body parts and wrong headers, whichever model follows.
        thorax, central = self._thorax, self._central
        if self._start("lungs", self.models.chosen("lungs")) == registry.BUILTIN:
            lungs = builtin_lungs(thorax, central)
            self.warnings += lungs.warnings
            return lungs
        from lungseg.chest.published.lungmask import predict_lungs

        return predict_lungs(self.ct, device=self.models.device)

    @cached_property
    def _supplied_airways(self) -> Volume:
        assert self.supplied_airways is not None
        self._start("airways", SUPPLIED)
        check_fit(self.supplied_airways, self.ct, "airway")
        return without_islands(self.supplied_airways)

    def _found_airways(self) -> tuple[Volume, np.ndarray]:
        survey, lungs, central = self._thorax.survey, self._lungs, self._central
        chest = resample(lungs, survey.grid).array > 0
        near = chest | resample(central, survey.grid).array
        region = survey.like(morphology.dilated(near, AIRWAY_REACH_MM, SURVEY_MM))
        model = self._start("airways", self.models.chosen("airways"))
        from lungseg.chest.voxel_networks import AIRWAYS

        probability = AIRWAYS.probability(self._reoriented, survey.like(near), device=self.models.device)
        if model != registry.BUILTIN:
            from lungseg.chest.published.airways import THRESHOLDS, predict_airways

            # Each network finds bronchi that the other misses.
            published = predict_airways(self.ct, lungs, model, device=self.models.device)
            published = resample(published, probability.grid, linear=True).array * (
                THRESHOLD / THRESHOLDS[model]
            )
            np.maximum(probability.array, published, out=probability.array)
        return joined_airways(probability, THRESHOLD, central, region)

    def _start(self, stage: str, model: str) -> str:
        self.used[stage] = model
        progress.note(f"{stage.capitalize()}: {'built-in method' if model == registry.BUILTIN else model}")
        progress.report(f"Finding {stage}")
        return model


def _scaled(volume: Volume, factor: float) -> Volume:
    return Volume(
        volume.array, Grid(volume.grid.shape, np.diag([factor] * 3 + [1]) @ volume.grid.index_to_ras)
    )
