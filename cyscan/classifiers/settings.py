"""What decides a classifier's training, with the defaults of each model."""

import math
from dataclasses import dataclass
from typing import Any

from cyscan.classifiers.batches import group_name
from cyscan.classifiers.dataset import SPLITS
from cyscan.errors import InputError, suggestion

VOTES, THRESHOLD = 201, 0.5
DEFAULTS: dict[str, dict[str, Any]] = {
    "mlp": {"steps": 300, "batch": 128, "width": 64, "depth": 3, "learning_rate": 0.01},
    "mha": {"steps": 300, "batch": 128, "width": 32, "depth": 1, "learning_rate": 0.01},
    "equivariant": {"steps": 300, "batch": 128, "width": 32, "depth": 1, "learning_rate": 0.01},
}
RANGES = {"steps": (1, 10**8), "batch": (2, 2**20), "width": (8, 4096), "depth": (1, 16), "seed": (0, 2**63 - 1)}


@dataclass(frozen=True)
class Settings:
    group: str
    model: str
    split: str
    seed: int
    steps: int
    batch: int  # over all workers
    width: int
    depth: int
    learning_rate: float

    @classmethod
    def of(cls, group: str, model: str, split: str = "size", seed: int = 0, **options: Any) -> "Settings":
        """Checked, and completed with the model's defaults."""
        check_choice("model", model, DEFAULTS)
        check_choice("split", split, SPLITS)
        for name in options:
            check_choice("option", name, DEFAULTS[model])
        settings = cls(group_name(group), model, split, seed, **DEFAULTS[model] | options)
        for name, limits in RANGES.items():
            check_count(name, getattr(settings, name), *limits)
        if not isinstance(settings.learning_rate, int | float) or not 0 < settings.learning_rate < math.inf:
            raise InputError(f"learning_rate must be a positive number, not {settings.learning_rate!r}")
        if model == "mha" and settings.width % 4:
            raise InputError(f"the four heads of attention need a width that 4 divides, not {settings.width}")
        return settings


def check_choice(name: str, value: Any, known: Any) -> None:
    if value not in known:
        raise InputError(f"unknown {name} {value!r}; {suggestion(value, known)}")


def check_count(name: str, value: Any, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
