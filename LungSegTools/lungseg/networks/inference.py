"""The one path by which every network is run: device, precision, memory layout and batch size."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

import numpy as np
import torch
from torch import nn

from lungseg import progress
from lungseg.networks.devices import channels_last, choose_device, compute_dtype, gpu_fault, mixed_precision

# The rest is left for fragmentation, cuDNN's workspaces and Slicer's own rendering.
_FREE_MEMORY_SHARE = 0.5
# Larger batches are no faster, and only delay progress reports.
_MAX_BATCH = 32


def _use_cores(count: int) -> None:
    """For this thread. Its first question fixes its default, which would otherwise undo the setting later."""
    torch.get_num_threads()
    torch.set_num_threads(count)


class Runner:
    """Calls a network on arrays of shape (batch, channel, ...).

    When a GPU runs out of memory the batch is halved, and if one item does not fit, work goes on on the CPU.
    A `frozen` network will never be trained or saved, so its kernels are converted once and not at each call.
    On a CPU, `each` shares the cores among up to `side_by_side` items; each of them takes its own memory.
    """

    def __init__(
        self, network: nn.Module, *, device: str = "auto", frozen: bool = False, side_by_side: int = 1
    ) -> None:
        self.network, self.frozen = network.eval(), frozen
        self._cores = torch.get_num_threads()
        self._workers = min(side_by_side, self._cores)
        self._pool = ThreadPoolExecutor(self._workers, "network", _use_cores, (self._cores // self._workers,))
        self.device = choose_device(device)
        self.batch_size = 1
        self._largest_batch: int | None = None
        self._measured_shape: tuple[int, ...] = ()
        try:
            self._place()
        except RuntimeError as error:
            self._fall_back(error)

    def __call__(self, batch: np.ndarray, *arguments: object) -> np.ndarray:
        """The output as float32, or as it is if it holds labels. Any `arguments` go to the network as they are."""
        if self._largest_batch and len(batch) > self._largest_batch:
            parts = np.array_split(batch, range(self._largest_batch, len(batch), self._largest_batch))
            return np.concatenate([self(part, *arguments) for part in parts])
        try:
            return self._forward(batch, *arguments)
        except RuntimeError as error:
            if len(batch) > 1 and self.device.type != "cpu" and gpu_fault(error):
                self.batch_size = self._largest_batch = len(batch) // 2
            else:
                self._fall_back(error)
        # Outside the handler, whose traceback keeps the failed call's tensors alive.
        return self(batch, *arguments)

    def each(self, items: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The output for each item (channel, ...), all of one shape, in batches that suit the device.

        A CPU is fastest without batches, which overflow its cache. On CUDA the first item shows how many
        fit in the free memory.
        """
        waiting = iter(items)
        for first in waiting:
            if self.device.type == "cpu" and self._workers > 1:
                yield from self._side_by_side(chain([first], waiting))
            elif self.device.type == "cuda" and first.shape != self._measured_shape:
                yield from self._measure(first[None])
            else:
                yield from self(np.stack([first, *islice(waiting, self.batch_size - 1)]))

    def _side_by_side(self, items: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Cores that share an item wait for each other at every layer, which is ruinous on a busy computer."""
        running: deque[Future[np.ndarray]] = deque()
        try:
            for item in items:
                running.append(self._pool.submit(self._forward, item[None]))
                if len(running) > self._workers:
                    yield running.popleft().result()[0]
            while running:
                yield running.popleft().result()[0]
        finally:
            for job in running:
                job.cancel()
            # torch gives new threads the number that was set last.
            torch.set_num_threads(self._cores)

    def _measure(self, one: np.ndarray) -> np.ndarray:
        self._measured_shape = one.shape[1:]
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        outputs = self(one)
        if self.device.type == "cuda":
            needed = max(torch.cuda.max_memory_allocated() - before, 1)
            fitting = int(_FREE_MEMORY_SHARE * torch.cuda.mem_get_info()[0] / needed)
            self.batch_size = max(min(fitting, self._largest_batch or _MAX_BATCH), 1)
        return outputs

    def _forward(self, batch: np.ndarray, *arguments: object) -> np.ndarray:
        inputs = torch.from_numpy(
            np.require(batch, np.float32, "W" if min(batch.strides) > 0 else ["C", "W"])
        )
        with torch.inference_mode(), mixed_precision(self.device):
            output = self.network(channels_last(inputs.to(self.device)), *arguments)
            return (output.float() if output.is_floating_point() else output).cpu().numpy()

    def _place(self) -> None:
        self.network.to(self.device)
        if self.frozen:
            for kernel in self.network.parameters():
                if kernel.ndim > 3:
                    kernel.data = channels_last(kernel.data.to(compute_dtype(self.device)))

    def _fall_back(self, error: RuntimeError) -> None:
        if self.device.type == "cpu" or not gpu_fault(error):
            raise error
        progress.note(f"The GPU {gpu_fault(error)}; continuing on the CPU.")
        self.device, self.batch_size = torch.device("cpu"), 1
        self._place()
