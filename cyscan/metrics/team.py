"""The workers that train one metric together."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cyscan.arrays import Floats


class Team:
    """This one is a single worker. In a larger team each has its own points, and all take the same steps."""

    rank, size = 0, 1

    def add_up(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its sum over the workers."""

    def total(self, values: Any) -> Floats:
        """The sum over the workers of some numbers."""
        array = np.array(values, float)
        if self.size > 1:
            self.add_up([torch.from_numpy(array)])
        return array

    def mean(self, values: Any) -> Floats:
        return self.total(values) / self.size


ALONE = Team()
