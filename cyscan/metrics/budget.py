"""How long a fit runs, and with what network."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cyscan.catalogs.documents import Integer, Model, Real

DEFAULT_STEPS = 3000
MIN_POINTS = 1000  # on which a fit is checked
TARGET_STEPS = 50_000  # the most that a target is given by default
STEPS_PER_SECOND = 400  # nominal: it sizes the network, which must not depend on the machine


class FitOptions(Model):
    """`steps` and `seconds` are budgets. With a target `sigma`, the budget is the most that may be spent."""

    model: Literal["phi"] = "phi"
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:[0-9]+)?)$")] = "cpu"
    steps: Annotated[Integer, Field(ge=1, le=10**8)] | None = None
    seconds: Annotated[Real, Field(gt=0, le=10**7)] | None = None
    sigma: Annotated[Real, Field(gt=0, lt=1)] | None = None
    width: Annotated[Integer, Field(ge=16, le=1024, multiple_of=16)] | None = None
    depth: Annotated[Integer, Field(ge=2, le=12)] = 3
    batch: Annotated[Integer, Field(ge=16, le=16384, multiple_of=16)] | None = None
    learning_rate: Annotated[Real, Field(gt=0, le=1)] | None = None

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        self.the_one_of("steps", "seconds", optional=True)
        return self

    @property
    def work(self) -> int:
        """The budget in steps, nominal ones if it is in seconds."""
        if self.seconds is not None:
            return max(1, round(self.seconds * STEPS_PER_SECOND))
        return self.steps or (DEFAULT_STEPS if self.sigma is None else TARGET_STEPS)

    def completed(self) -> tuple[int, int, float]:
        """The width, the batch and the learning rate, as given or as suits the budget."""
        width = self.width or (64 if self.work < 16_000 or self.sigma else 96 if self.work < 60_000 else 128)
        rate = self.learning_rate or 0.01 * min(1, (2000 / self.work) ** 0.35)
        return width, self.batch or 256, rate
