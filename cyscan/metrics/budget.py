"""The options of a fit: the model, its losses, the optimiser, and how long it runs."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from cyscan.catalogs.documents import Integer, Model, Real
from cyscan.errors import InputError, suggestion

DEFAULT_STEPS = 3000
MIN_POINTS = 1000  # on which a fit is checked
TARGET_STEPS = 50_000  # the most that a target is given by default
STEPS_PER_SECOND = 300  # nominal: it sizes the network, which must not depend on the machine
CLASS_BATCH = 2048
TRANSITION_WEIGHT = 0.1  # at the paper's 1, a short fit does not move from the reference metric

ModelName = Literal["phi", "free", "additive", "elementwise", "matrix", "donaldson", "algebraic"]
Loss = Literal["monge_ampere", "kahler", "transition", "ricci", "kahler_class"]
LOSSES: tuple[Loss, ...] = get_args(Loss)
SYNONYMS = {"element-wise": "elementwise", "multiplicative": "elementwise", "matrix-multiplicative": "matrix"}
SYNONYMS |= {"balanced": "donaldson", "headrick-nassar": "algebraic"}

# Sections 5.1 and 5.3 of arXiv:2205.13408.
_PAPER = {"inputs": "patch", "reference": "sections", "schedule": "constant", "depth": 3, "class_batch": 10_000}
_PAPER |= {"multiplier": False}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": _PAPER | {"optimiser": "adam", "learning_rate": 1e-3, "width": 64, "batch": 64, "train_points": 178_200},
    "paper-toric": _PAPER
    | {"optimiser": "sgd", "learning_rate": 5e-4, "width": 256, "batch": 128, "train_points": 200_000},
}
PAPER_EPOCHS = 100


def _model_name(word: Any) -> str:
    name = str(word).lower().replace("_", "-")
    if (name := SYNONYMS.get(name, name)) not in get_args(ModelName):
        raise InputError(f"unknown model {word!r}; {suggestion(name, get_args(ModelName))}")
    return name


class FitOptions(Model):
    """`steps`, `epochs` and `seconds` are budgets. With a target `sigma`, the budget is the most that may be spent."""

    model: Annotated[ModelName, BeforeValidator(_model_name)] = "phi"
    automatic: bool | None = None  # that no model was named, so that a very symmetric manifold may get `algebraic`
    preset: Literal["paper", "paper-toric"] | None = None
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:[0-9]+)?)$")] = "cpu"
    strict: bool | None = None  # false: return a metric that fails its checks, undamped
    symmetry: bool | None = None  # false: make no use of the symmetries of X

    steps: Annotated[Integer, Field(ge=0, le=10**8)] | None = None
    epochs: Annotated[Integer, Field(ge=1, le=10**5)] | None = None
    seconds: Annotated[Real, Field(gt=0, le=10**7)] | None = None
    sigma: Annotated[Real, Field(gt=0, lt=1)] | None = None
    train_points: Annotated[Integer, Field(ge=MIN_POINTS, le=10**8)] | None = None

    width: Annotated[Integer, Field(ge=16, le=1024, multiple_of=16)] | None = None
    depth: Annotated[Integer, Field(ge=2, le=12)] = 3
    batch: Annotated[Integer, Field(ge=16, le=16384, multiple_of=16)] | None = None
    optimiser: Literal["soap", "adam", "sgd"] | None = None
    learning_rate: Annotated[Real, Field(gt=0, le=1)] | None = None
    momentum: Annotated[Real, Field(ge=0, lt=1)] | None = None
    schedule: Literal["decay", "constant"] | None = None

    network: Annotated[str, Field(pattern=r"^[\w.<>]+:[\w.<>]+$")] | None = None
    inputs: Literal["global", "chart", "patch"] | None = None
    reference: Literal["tuned", "plain", "sections"] | None = None
    initial_scale: Annotated[Real, Field(gt=0, le=100)] | None = None
    weights: dict[Loss, Annotated[Real, Field(ge=0)]] | None = None
    norms: dict[Loss, Annotated[Real, Field(ge=1, le=16)]] | None = None
    class_batch: Annotated[Integer, Field(ge=256, le=10**5)] | None = None
    multiplier: bool | None = None  # false: the class loss acts on the large batches alone

    degree: Annotated[Integer, Field(ge=1, le=100)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict) or str(given.get("preset")) not in PRESETS:
            return given
        preset = dict(PRESETS[given["preset"]])
        if all(given.get(budget) is None for budget in ("steps", "seconds", "sigma")):
            preset["epochs"] = PAPER_EPOCHS
        if given.get("network") is None:
            preset["initial_scale"] = 1.0 if str(given.get("model")).lower() == "free" else 0.01
        else:
            del preset["width"]
        return preset | {name: value for name, value in given.items() if value is not None}

    @model_validator(mode="before")
    @classmethod
    def _unnamed(cls, given: Any) -> Any:
        free = isinstance(given, dict) and {k for k, value in given.items() if value is not None} <= {
            "seconds",
            "strict",
        }
        return given | {"automatic": True} if free else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.the_one_of("steps", "epochs", "seconds", optional=True)
        given = self.model_dump(exclude_defaults=True).keys()
        unused = {"degree"} | ({"width", "depth", "initial_scale"} if self.network else set())
        if self.classical:
            unused = given - {"model", "strict", "steps", "seconds", "train_points", "degree", "symmetry", "automatic"}
        if wrong := sorted(unused & given):
            whose = "your own network" if self.network and not self.classical else f"the model {self.model}"
            raise InputError(f"{'preset' if 'preset' in wrong else wrong[0]} does not apply to {whose}")
        if self.epochs and not self.train_points:
            raise InputError("epochs are passes over a fixed set, so give train_points too")
        if self.momentum is not None and self.optimiser in (None, "soap"):
            raise InputError("momentum applies to the optimisers adam and sgd")
        if self.inputs == "global" and self.model != "phi":
            raise InputError(f"the model {self.model} predicts a matrix in a chart, so its inputs are chart or patch")
        if self.inputs == "chart" and self.model == "phi":
            raise InputError("the model phi predicts a function, so its inputs are global or patch")
        if not any(weight for name, weight in self.loss_weights.items() if name in ("monge_ampere", "ricci")):
            raise InputError("weights: one of monge_ampere and ricci must be above zero")
        return self

    def check_shared(self, *, has_start: bool, is_region: bool = False) -> None:
        """For a fit that starts from another, or covers a region of moduli."""
        if self.steps == 0 and not has_start:
            raise InputError("steps: 0 needs a metric to start from")
        if self.classical or self.general:
            raise InputError("only the model phi, with its own network and loss, can share work over moduli")
        if has_start and (given := {"width", "depth", "symmetry"} & self.model_dump(exclude_defaults=True).keys()):
            raise InputError(f"{min(given)} is that of the metric that the fit starts from, and cannot be set")
        if is_region and self.train_points:
            raise InputError("train_points does not apply to a region")

    @property
    def classical(self) -> bool:
        return self.model in ("donaldson", "algebraic")

    @property
    def general(self) -> bool:
        """Whether it takes the paper's networks and losses, and not the phi model's own fast ones."""
        own = self.network, self.inputs, self.reference, self.initial_scale, self.weights, self.norms, self.class_batch
        return not self.classical and (self.model != "phi" or any(x is not None for x in (*own, self.multiplier)))

    @property
    def features(self) -> str:
        return self.inputs or ("global" if self.model == "phi" else "chart")

    @property
    def exact(self) -> bool:
        """Whether the metric is Kahler, and in its class, by construction."""
        return self.classical or self.features == "global"

    @property
    def loss_weights(self) -> dict[Loss, float]:
        """The terms of equation 45 that are on. By default those are the ones that the ansatz does not guarantee."""
        matrix = self.model != "phi"
        on = (True, matrix, matrix * (1 if self.preset else TRANSITION_WEIGHT), False, not self.exact)
        weights = dict(zip(LOSSES, map(float, on))) | (self.weights or {})
        return {name: weight for name, weight in weights.items() if weight}

    def norm(self, loss: Loss) -> float:
        return (self.norms or {}).get(loss, 2.0 if loss == "kahler" else 1.0)

    @property
    def cycle(self) -> tuple[int, int]:
        """How many steps on small batches come before how many on the class loss's large ones: an epoch."""
        large, batch = self.large_batch, self._batch
        points = self.train_points or large
        return max(1, points // batch), ("kahler_class" in self.loss_weights) * (points // large)

    @property
    def large_batch(self) -> int:
        return min(self.class_batch or CLASS_BATCH, self.train_points or 10**8)

    @property
    def _batch(self) -> int:
        return self.batch or (128 if self.general else 256)

    @property
    def steps_per_second(self) -> float:
        """A nominal number."""
        return STEPS_PER_SECOND / ((30 if "ricci" in self.loss_weights else 5) if self.general else 1)

    @property
    def work(self) -> int:
        """The budget in steps, nominal ones if it is in seconds."""
        if self.seconds is not None:
            return max(1, round(self.seconds * self.steps_per_second))
        if self.epochs:
            return self.epochs * sum(self.cycle)
        if self.steps is not None:
            return max(1, self.steps)
        return DEFAULT_STEPS if self.sigma is None else TARGET_STEPS

    @property
    def widths(self) -> list[int]:
        """Of the phi model's layers. For the same work, a wide first layer and narrow later ones do best."""
        first = self.width or 32 * round(min(16, max(3, 4.7 * (self.length / 3000) ** 0.3)))
        return [first, *[16 * max(2, round(first / 96))] * (self.depth - 1)]

    @property
    def length(self) -> int:
        """A fit to a target may stop early, and is sized for a short run."""
        return min(self.work, 6000) if self.sigma else self.work

    def completed(self) -> tuple[int, int, float]:
        """The width of the other models, the batch and the learning rate, as given or as suits the budget."""
        width = self.width or (64 if self.work < 16_000 or self.sigma else 96 if self.work < 60_000 else 128)
        rate = 0.01 * min(1, (2000 / self.work) ** 0.35 if self.general else (300 / self.work) ** 0.25)
        if self.optimiser == "sgd":  # the fast loss is a sum over the batch, and the paper's a mean
            rate = 5e-4 if self.general else 5e-4 / self._batch
        return width, self._batch, self.learning_rate or rate
