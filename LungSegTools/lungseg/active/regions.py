"""HiP-CT regions as cases: adding them, teaching the vessel model the finished ones, and ranking the rest."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lungseg import progress
from lungseg.active.intake import add_cases
from lungseg.active.records import NewCase, Round, Source
from lungseg.active.settings import REGIONS_AT_ONCE, Kind
from lungseg.active.study import Member, Ranking, Study
from lungseg.errors import InputError
from lungseg.vessels.annotation.project import DESCRIPTION, Project, default_folder
from lungseg.vessels.learning.model import Model
from lungseg.vessels.learning.options import Options
from lungseg.vessels.paint import PaintStore
from lungseg.vessels.regions import REGION_SIDE, mean_entropies, region_boxes
from lungseg.vessels.stores.opening import Location, is_url, open_source
from lungseg.vessels.tissue import find_tissue
from lungseg.vessels.training import train_to_file

# Going on from trained weights needs less time than a first training.
TRAINING_MINUTES = 2.0


def add_regions(
    study: Study,
    image: Path | str,
    model: Path | str,
    *,
    labels: Path | str | None = None,
    count: int = REGIONS_AT_ONCE,
    side: int = REGION_SIDE,
) -> int:
    """Add up to `count` regions that hold tissue, drawn at random from those not yet in the study.

    Paint goes to the store `labels`: by default that of the image's HiPCTVessels project, else one inside the
    study. `labels` can also be a finished label volume, which is then trained on beside the new paint. Returns
    how many were added.
    """
    if is_url(image):
        raise InputError(
            "Every round reads the regions again; copy the image with `lungseg vessels convert`."
        )
    image, model = Path(image).absolute(), Path(model).absolute()
    Model.load(model)
    volume, members = open_source(image), study.members(Kind.REGION)
    known = [m for m in members if m.source.image.exists() and m.source.image.samefile(image)]
    stem = _stem(known[0].name) if known else _new_stem(image, {_stem(m.name).casefold() for m in members})
    given = Path(labels).absolute() if labels else None
    earlier = given if given and given.exists() and not _is_paint(given) else None
    if earlier and open_source(earlier).shape != volume.shape:
        raise InputError(f"{earlier.name} has another size than {image.name}; give that image's labels.")
    projects = _projects(image, model)
    stores = [
        None if earlier else given,
        *(member.source.mask for member in known[:1]),
        *(project.labels_path for project in projects if _is_of(project, image)),
    ]
    store = next(filter(None, stores), study.folder / f"regions/{stem}.ome.zarr")
    if not (given or projects or known):
        progress.note(
            f"What {model.name} was trained on is not known, so rounds will train it on the new paint alone. "
            "If it has labels of this image, give them with --labels."
        )
    if sum(m.source.mask == store for m in members) > sum(m.source.mask == store for m in known):
        raise InputError(f"{store.name} holds the labels of another image; give each image its own.")
    PaintStore.open(store, volume)
    tissue, taken, boxes = (
        find_tissue(volume),
        {m.source.box for m in known},
        region_boxes(volume.shape, side),
    )
    cases: list[NewCase] = []
    for index in np.random.default_rng(study.settings.seed).permutation(len(boxes)):
        box = tuple((part.start, part.stop) for part in boxes[index])
        if len(cases) < count and box not in taken and tissue.touches(boxes[index]):
            name = f"{stem} " + ",".join(f"{start}:{stop}" for start, stop in box)
            cases.append(
                NewCase(name, Source(Kind.REGION, image, store, box=box, model=model, earlier=earlier))
            )
    if not cases:
        raise InputError(f"Every region of {image.name} that holds tissue is already in the study.")
    add_cases(study, cases)
    return len(cases)


def rank_regions(
    study: Study, members: Sequence[Member], done: Round, *, minutes: float, device: str
) -> Ranking | None:
    """Train on the paint if regions were finished, and rank the others; None if nothing has changed."""
    model = study.vessel_model()
    finished = [member for member in members if member.label]
    last = next(reversed(study.rounds(Kind.REGION)), None)
    if finished and study.labelled_since(last.last_label if last else 0, Kind.REGION):
        trained = f"models/{done.kind}-{done.number:04}.safetensors"
        minutes = TRAINING_MINUTES if math.isinf(minutes) else minutes
        if _train(members, model, study.folder / trained, Options(minutes=minutes, device=device)):
            model, done = study.folder / trained, replace(done, model=trained)
    waiting: dict[Path, list[Member]] = defaultdict(list)
    for member in members:
        if not member.label:
            waiting[member.source.image].append(member)
    done = replace(done, basis=f"{_stamp(model)} {len(members)} {[image.exists() for image in waiting]}")
    if last and (last.basis, last.labels) == (done.basis, done.labels):
        return None
    Model.load(model)
    entropy: dict[int, float] = {}
    problems: dict[int, str] = {}
    for image, regions in waiting.items():
        boxes = [tuple(slice(*ends) for ends in region.source.box or ()) for region in regions]
        try:
            means = mean_entropies(model, image, boxes, device=device)
        except (InputError, OSError) as error:
            progress.note(f"The regions of {image.name} are set aside: {error}")
            problems |= {region.id: str(error) for region in regions}
        else:
            entropy |= {region.id: mean or 0.0 for region, mean in zip(regions, means, strict=True)}
    order = sorted(entropy, key=entropy.__getitem__, reverse=True)
    return Ranking(done, order, readable=order, entropy=entropy, problems=problems)


def earlier_and_new_paint(members: Sequence[Member]) -> list[tuple[Location, Path]]:
    """Each image with each of its labels: the regions' own, and those of the projects that they come from."""
    sources = [member.source for member in members]
    pairs: dict[Path, Location] = {}
    for image, model in dict.fromkeys((source.image, source.model) for source in sources):
        for project in _projects(image, model):
            place = project.image if is_url(project.image) else project.folder / project.image
            pairs[project.labels_path.resolve()] = place
    for source in sources:
        pairs |= {path.resolve(): source.image for path in (source.earlier, source.mask) if path}
    return [
        (image, labels) for labels, image in pairs.items() if labels.exists() and _has_labels(labels, image)
    ]


def _is_paint(path: Path) -> bool:
    return (path.is_dir() and not any(path.iterdir())) or bool(
        open_source(path).metadata.get("sparse_labels")
    )


def _has_labels(labels: Path, image: Location) -> bool:
    return not _is_paint(labels) or bool(PaintStore.open(labels, open_source(image)).painted_chunks())


def _projects(image: Path, model: Path | None) -> list[Project]:
    """The HiPCTVessels projects that hold the model, hold the image or lie beside it."""
    folders = dict.fromkeys(filter(None, (model and model.parent, image.parent, default_folder(str(image)))))
    return [Project.load(folder) for folder in folders if (folder / DESCRIPTION).is_file()]


def _is_of(project: Project, image: Path) -> bool:
    places = Path(project.origin), project.folder / project.image
    return any(place.exists() and place.samefile(image) for place in places)


def _train(members: Sequence[Member], model: Path, output: Path, options: Options) -> bool:
    try:
        if not (volumes := earlier_and_new_paint(members)):
            raise InputError("No region has any paint.")
        train_to_file(volumes, output, replace(options, method=Model.load(model).method), initial=model)
    except InputError as error:
        progress.note(f"The vessel model stays as it was: {error}")
        return False
    return True


def _stamp(model: Path) -> int:
    return model.stat().st_mtime_ns if model.exists() else 0


def _stem(case_name: str) -> str:
    return case_name.rpartition(" ")[0]


def _new_stem(image: Path, taken: set[str]) -> str:
    """The image's name, without its ending and numbered if another image has it."""
    stem = re.sub(r"(\.ome|\.nii)?\.[a-z]\w{1,3}$", "", image.name, flags=re.IGNORECASE).replace(".", "-")
    names = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2)))
    return next(name for name in names if name.casefold() not in taken)
