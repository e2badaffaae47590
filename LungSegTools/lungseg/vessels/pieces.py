"""Counting the connected pieces of a mask of any size."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lungseg import progress
from lungseg.imaging import boxes
from lungseg.imaging.morphology import components
from lungseg.vessels.stores.source import BLOCK, Source


def count_pieces(mask: Source) -> int:
    """`mask` must be chunked and hold booleans. Blocks overlap by a voxel, and pieces that share one are the same."""
    count, keys, owners = 0, [], []
    for box in progress.track(boxes.split(mask.box, BLOCK), "Counting pieces"):
        seen = boxes.clipped(boxes.box_between(boxes.start_of(box), boxes.stop_of(box) + 1), mask.shape)
        numbers = components(mask.read(seen))
        found = int(numbers.max())
        numbers[1:-1, 1:-1, 1:-1] = 0
        on_faces = np.argwhere(numbers)
        keys.append(np.ravel_multi_index((on_faces + boxes.start_of(seen)).T, mask.shape))
        owners.append(numbers[*on_faces.T].astype(int) - 1 + count)
        count += found
    order = (key := np.concatenate(keys)).argsort()
    owner, shared = np.concatenate(owners)[order], np.flatnonzero(np.diff(key[order]) == 0)
    links = sparse.coo_array((np.ones(len(shared), bool), (owner[shared], owner[shared + 1])), (count, count))
    return int(connected_components(links, directed=False)[0])
