"""A network as CUDA graphs: one launch for a batch, instead of one for each layer."""

from threading import Lock

import torch
from torch import Tensor, nn

_WARM_UP_CALLS = 3
_CAPTURING = Lock()
"""A process may capture only one graph at a time, whichever network it is of."""


class Replayed:
    """A graph fixes its shapes, so batches are padded to a power of two. Threads take turns."""

    def __init__(self, network: nn.Module) -> None:
        self._network, self._lock = network, Lock()
        self._captured: dict[int, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def __call__(self, batch: Tensor) -> Tensor:
        size = 1 << (len(batch) - 1).bit_length()
        # Streams and graphs belong to the current card, which is the first unless a thread says otherwise.
        with self._lock, torch.cuda.device(batch.device):
            if size not in self._captured:
                self._captured[size] = self._capture(batch[:1].repeat(size, 1, 1, 1))
            graph, inputs, outputs = self._captured[size]
            inputs[: len(batch)] = batch
            graph.replay()
            return outputs[: len(batch)].cpu()

    def _capture(self, example: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        inputs, stream = example.contiguous(memory_format=torch.channels_last), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        # cuDNN picks its kernels and allocates on the first calls, which a capture may not do.
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_CALLS):
                self._network(inputs)
        graph = torch.cuda.CUDAGraph()
        with _CAPTURING, torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            outputs = self._network(inputs)
        return graph, inputs, outputs
