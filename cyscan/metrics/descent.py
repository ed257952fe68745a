"""Metrics on a free quotient X/G, as metrics on X that are invariant under G."""

import os
from typing import Any

import numpy as np

from cyscan.arrays import Complexes, Floats
from cyscan.errors import InputError, OutOfScope
from cyscan.geometry.calabi_yau import CalabiYau
from cyscan.metrics.metric import FittedMetric, Metric
from cyscan.metrics.quality import measure
from cyscan.metrics.quotient import Chart
from cyscan.sampling.points import Points

TOLERANCE = 1e-10


def covering(manifold: CalabiYau, kahler_moduli: Any, action: Any) -> tuple[CalabiYau, Floats, Complexes]:
    """The invariant manifold, its class, and the matrices of all the group's elements.

    Where no equations were given, the manifold is a random invariant member. The default class is made invariant.
    """
    from cyscan.quotients.family import invariant_family
    from cyscan.quotients.search import judge

    action = _named(manifold, action) if isinstance(action, str | os.PathLike) else getattr(action, "action", action)
    if not hasattr(action, "element_matrices"):
        raise InputError(
            f"an action is one of `free_actions`, an action file or the name of a group, not {action!r:.80}"
        )
    if manifold.configuration is None or not np.array_equal(manifold.configuration, action.configuration):
        raise InputError(f"the action is on the configuration {action.configuration.tolist()}, not on {manifold}")
    if not (judged := judge(action)).free or judged.smooth is False:
        raise InputError(
            f"the quotient by this {action.group} is not {'smooth' if judged.free else 'free'} ({judged.rests_on})"
        )
    family, deck = invariant_family(action), action.element_matrices()[0]
    t = manifold.kahler_class(kahler_moduli)
    mean = invariant_class(manifold, t, deck)
    stated = kahler_moduli is not None or manifold.given_moduli is not None
    if stated and np.abs(mean - t).max() > TOLERANCE * np.abs(t).max():
        raise InputError(f"{action.group} does not preserve the class {t.tolist()}; it does preserve {mean.tolist()}")
    if manifold.given_polynomials is None:
        manifold = manifold.with_polynomials(family.random_polynomials(manifold.seed))
    elif not family.contains(manifold):
        raise InputError(f"the equations of {manifold} are not invariant under this {action.group}")
    return manifold, mean, deck


def invariant_class(manifold: CalabiYau, t: Floats, deck: Complexes) -> Floats:
    """The mean of t over the group, which permutes the projective factors."""
    charges = manifold.ambient.charges
    return t[(charges @ np.abs(deck) @ charges.T).argmax(2)].mean(0)


def _named(manifold: CalabiYau, name: str | os.PathLike[str]) -> Any:
    """The one action in a file; or the first of a group that is free, smooth, and preserves any given equations."""
    from cyscan.quotients.action_files import read_actions
    from cyscan.quotients.enumeration import enumerate_actions
    from cyscan.quotients.family import invariant_family
    from cyscan.quotients.search import judge

    if os.path.splitext(name)[1]:
        if len(actions := read_actions(name)) > 1:
            raise InputError(f"{name} holds {len(actions)} actions; keep the one that you want")
        return actions[0]
    given = manifold.given_polynomials is not None
    for action in enumerate_actions(manifold, str(name), screened=True, distinct=not given):
        if (not given or invariant_family(action).contains(manifold)) and judge(action).smooth:
            return action
    if given:
        raise InputError(f"no standard form of a free {name} action preserves these equations; give yours in a file")
    raise OutOfScope(f"{manifold} has no smooth free quotient by {name} in this configuration")


def descended(metric: FittedMetric, deck: Complexes, points: Points) -> FittedMetric:
    """The metric on X/G. One that is not invariant by construction is averaged over G, and measured again."""
    z = points.z[:4]
    pulled = _pulled_back(metric, deck, z[:, None], metric.tangents(z)[:, None])
    if np.abs(pulled - pulled[0]).max() > TOLERANCE * np.abs(pulled).max():
        metric = AveragedMetric(metric, deck)
        metric.report = metric.base.report | measure(metric, points).columns()
    metric.deck = deck
    return metric


def _pulled_back(metric: Metric, deck: Complexes, z: Complexes, vectors: Complexes) -> Complexes:
    return np.array([metric.around(z @ matrix.T, vectors @ matrix.T) for matrix in deck])


class AveragedMetric(FittedMetric):
    """The mean of a metric's pull-backs by a group: in the same class, and |G| times as slow to evaluate."""

    def __init__(self, base: FittedMetric, deck: Complexes) -> None:
        super().__init__(base.quotient)
        self.base, self.curve = base, base.curve
        self.deck: Complexes = deck

    def around(self, z: Complexes, vectors: Complexes) -> Complexes:
        return _pulled_back(self.base, self.deck, z, vectors).mean(0)

    def local(self, z: Complexes, dtype: Any = np.float64, **wanted: bool) -> tuple[Chart, Complexes]:
        return self.local_from_around(z, **wanted)

    def description(self) -> dict[str, Any]:
        return self.base.description() | {"averaged": True}

    def arrays(self) -> dict[str, Any]:
        return self.base.arrays()
