"""A mask in memory at one bit a voxel, of which empty parts take no room."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

SIDE = 16
_SHIFT = 4
_BYTES = SIDE**3 // 8


def packed(mask: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places and the bits of the bricks that hold anything, in a block whose `first` voxel starts one."""
    mask = np.pad(mask, [(0, -n % SIDE) for n in mask.shape])
    z, y, x = (n // SIDE for n in mask.shape)
    bits = (
        np.packbits(mask, bitorder="little").view("<u2").reshape(z, SIDE, y, SIDE, x).transpose(0, 2, 4, 1, 3)
    )
    filled = bits.any(axis=(3, 4))
    return np.argwhere(filled) + first // SIDE, np.ascontiguousarray(bits[filled]).view(np.uint8).reshape(
        -1, _BYTES
    )


@dataclass(frozen=True, eq=False)
class Bricks:
    """`numbers` says which row of `bits` each brick is. Row 0 is empty."""

    numbers: np.ndarray
    bits: np.ndarray
    shape: tuple[int, ...]
    voxel_um: np.ndarray

    @classmethod
    def of(
        cls, blocks: Sequence[tuple[np.ndarray, np.ndarray]], shape: tuple[int, ...], voxel_um: np.ndarray
    ) -> "Bricks":
        places = np.concatenate([places for places, _ in blocks])
        numbers = np.zeros(-(-np.array(shape) // SIDE), np.int32)
        numbers[*places.T] = np.arange(len(places)) + 1
        bits = np.concatenate([np.zeros((1, _BYTES), np.uint8), *(bits for _, bits in blocks)])
        return cls(numbers, bits, shape, voxel_um)

    def read(self, indices: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Whether each voxel (z, y, x) is in the mask, and whether it lies beyond the volume."""
        z, y, x = (index.clip(0, n - 1) for index, n in zip(indices, self.shape, strict=True))
        beyond = (z != indices[0]) | (y != indices[1]) | (x != indices[2])
        _, rows, columns = self.numbers.shape
        brick = self.numbers.take(
            ((z >> _SHIFT).astype(np.intp) * rows + (y >> _SHIFT)) * columns + (x >> _SHIFT)
        )
        last = SIDE - 1
        bit = (z & last) << 2 * _SHIFT | (y & last) << _SHIFT | x & last
        byte = self.bits.take(brick.astype(np.intp) * _BYTES + (bit >> 3))
        return (byte >> (bit & 7).astype(np.uint8) & 1).view(bool) & ~beyond, beyond
