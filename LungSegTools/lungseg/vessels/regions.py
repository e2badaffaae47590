"""The regions that an annotator works through, and how unsure a model is in each."""

from collections.abc import Sequence
from pathlib import Path

from lungseg import progress
from lungseg.imaging import boxes
from lungseg.imaging.volume import Box
from lungseg.vessels.stores.opening import Location, open_source

REGION_SIDE = 128


def region_boxes(shape: Sequence[int], side: int = REGION_SIDE) -> list[Box]:
    """Regions that cover a volume once."""
    return boxes.split(boxes.whole(shape), (side,) * 3)


def mean_entropies(
    model: Path | str, image: Location, regions: Sequence[Box], *, device: str = "auto"
) -> list[float | None]:
    """The mean entropy in bits over the tissue of each region; None where it holds no tissue."""
    from lungseg.vessels.cleanup import entropy
    from lungseg.vessels.learning.model import Model
    from lungseg.vessels.prediction import levels_for, predict_region
    from lungseg.vessels.stores.writing import temporarily_in_chunks
    from lungseg.vessels.tissue import find_tissue

    loaded, source = Model.load(model), open_source(image)
    predictor, step = loaded.predictor(device), loaded.step_for(source)
    means: list[float | None] = []
    with temporarily_in_chunks(source) as source:
        tissue = find_tissue(source)
        levels = levels_for(loaded, source, tissue)
        for box in progress.track(regions, "Ranking regions"):
            if tissue.touches(box):
                bits = entropy(predict_region(predictor, source, levels, box, step=step))
                means.append(float(bits.mean(where=tissue.within(box))) / 255)
            else:
                means.append(None)
    return means
