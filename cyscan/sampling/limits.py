"""The sizes of samples, and the names of the samplers."""

from typing import Literal

DEFAULT_POINTS = 50_000
BLOCK_POINTS = 65_536
MAX_POINTS = 100_000_000

Method = Literal["torus", "sections"]
