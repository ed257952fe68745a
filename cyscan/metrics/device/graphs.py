"""A step is hundreds of small kernels. Recorded once as a CUDA graph, they cost the host one launch."""

from collections.abc import Callable
from functools import cache

import torch


class Replayed:
    """Runs work that touches the same tensors every time, and never waits for the device.

    On a GPU the first call runs it and then records it, and later ones replay the record.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, work: Callable[[], None]) -> None:
        if self.device.type != "cuda":
            work()
        elif self._graph is not None:
            self._graph.replay()
        else:
            side, main = _side_stream(self.device), torch.cuda.current_stream(self.device)
            side.wait_stream(main)
            with torch.cuda.stream(side):
                work()
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph, stream=side):
                    work()
            main.wait_stream(side)


@cache
def _side_stream(device: torch.device) -> "torch.cuda.Stream":
    """One for all graphs, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)
