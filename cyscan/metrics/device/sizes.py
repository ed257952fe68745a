"""The batch, the network and the learning rate that suit a GPU. They depend on the budget, and not on the card."""

from typing import NamedTuple, Self

STEPS_PER_SECOND = 400  # nominal


class Sizes(NamedTuple):
    batch: int
    widths: list[int]
    rate: float

    @classmethod
    def for_budget(
        cls, steps: float, batch: int | None = None, width: int | None = None, depth: int = 3, host_drawn: bool = False
    ) -> Self:
        """Up to about a thousand points, a step costs the same whatever its batch."""
        batch = batch or (1024 if steps <= 3000 or host_drawn else 4096)
        width = width or 64 * round(min(8, max(2, 2 * (steps * batch / 768_000) ** 0.3)))
        widths = [width, *[16 * max(2, round(width / 64))] * (depth - 1)]
        return cls(batch, widths, min(0.014, 0.014 * (800 / steps) ** 0.5))
