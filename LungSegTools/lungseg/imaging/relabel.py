"""Which labels a map has, and giving them other values."""

from collections.abc import Mapping

import numpy as np


def labels_in(array: np.ndarray) -> np.ndarray:
    """The non-zero values, in order. Each shows at the start of a run, and runs are few."""
    flat = array.ravel()
    if flat.itemsize == 1:
        # Eight at a time first.
        words, rest = np.split(flat, [flat.size // 8 * 8])
        flat = np.concatenate([_run_starts(words.view(np.uint64)).view(flat.dtype), rest])
    values = np.unique(_run_starts(flat))
    return values[values != 0]


def _run_starts(flat: np.ndarray) -> np.ndarray:
    return np.concatenate([flat[:1], flat[1:].compress(flat[1:] != flat[:-1])])


def relabelled(labels: np.ndarray, values: Mapping[int, int]) -> np.ndarray:
    """An array in the smallest unsigned type, in which a label that `values` lacks is 0; `labels` if that is so."""
    dtype = np.min_scalar_type(int(max(values.values(), default=0)))
    if labels.dtype == dtype == np.uint8:
        if all(values.get(label) == label for label in labels_in(labels).tolist()) and not values.get(0):
            return labels
        # Indexing a table would first widen every label to eight bytes.
        table = bytes(values.get(label, 0) for label in range(256))
        return np.frombuffer(bytearray(labels.data).translate(table), np.uint8).reshape(labels.shape)
    result = np.zeros(labels.shape, dtype)
    for label, value in values.items():
        if value:
            result[labels == label] = value
    return result
