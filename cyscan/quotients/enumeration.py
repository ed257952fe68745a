"""The actions of a cyclic group, or a product of two, on a configuration, up to equivalence.

Actions are equivalent if they differ by linear changes of the coordinates and equations, permutations of rows and
columns, and an automorphism of the group. Projective representations are included.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from cyscan.arrays import Ints
from cyscan.geometry.canonical import canonical_order
from cyscan.geometry.splitting import threefold_configuration
from cyscan.quotients.actions import Action, GroupAction
from cyscan.quotients.budget import UNLIMITED, Budget
from cyscan.quotients.family import invariant_family
from cyscan.quotients.fixed_loci import met_components
from cyscan.quotients.groups import AbelianGroup, abelian_group
from cyscan.quotients.indices import index_divisor, trace_bounds
from cyscan.quotients.lifts import Label, Lift, Lifts
from cyscan.quotients.permutations import RowAction, row_actions, symmetries_of
from cyscan.quotients.reduction import monomial_action


def enumerate_actions(
    geometry: Any, group: str, *, screened: bool = False, distinct: bool = True, budget: Budget = UNLIMITED
) -> Iterator[GroupAction]:
    """Stream one action from each class that is faithful and has linearly independent invariant polynomials.

    With `screened`, leave out those that an index, or the fixed locus of a single element, shows not to be free. For a
    group of prime order, exactly the free ones remain. Without `distinct`, a class may come several times, relabelled,
    which is much faster on a matrix with many symmetries. Raises `Undecided` when the budget runs out.

    >>> len(list(enumerate_actions([[5]], "Z5", screened=True)))
    1
    """
    return _actions(threefold_configuration(geometry), abelian_group(group), screened, distinct, budget)


def _actions(
    configuration: Ints, group: AbelianGroup, screened: bool, distinct: bool, budget: Budget
) -> Iterator[GroupAction]:
    bounds = trace_bounds(configuration) if screened else configuration.sum(1).tolist()
    if screened and not _rows_can_move(configuration, bounds, group):
        return
    modulus = group.m**2
    for count, row_action in enumerate(row_actions(configuration, group, np.equal(bounds, 0), budget)):
        if screened and not count and index_divisor(configuration) % group.order:  # the dearest filter comes last
            return
        lifts, normaliser = Lifts(configuration, row_action, modulus), None
        seen: set[Label] = set()
        for label in lifts.labels(bounds if screened else None, budget):
            if label in seen:
                continue
            images, phases = lifts.lift(label)
            if screened and met_components(configuration, images[1:], phases[1:], modulus).max() >= 0:
                continue
            if distinct:
                normaliser = row_action.normaliser(budget) if normaliser is None else normaliser
                seen |= lifts.equivalents(label, normaliser, budget)
            action = GroupAction(configuration, group.name, images[group.generators], phases[group.generators], modulus)
            action = action.reduced()
            if not screened or invariant_family(action).independent:
                yield action


def _rows_can_move(configuration: Ints, bounds: list[int], group: AbelianGroup) -> bool:
    """A quick first test. A factor whose trace must vanish has a size that the exponent of its stabiliser divides."""
    kinds = Counter(tuple(sorted(row)) for row, bound in zip(configuration.tolist(), bounds) if not bound)
    return all(count % (group.m // math.gcd(group.m, sum(row))) == 0 for row, count in kinds.items())


def equivalent(one: Action, other: Action, budget: Budget = UNLIMITED) -> bool:
    """Whether two actions of a group that can be enumerated are equivalent, in any order of rows and columns."""
    if one.group != other.group:
        return False
    group = abelian_group(one.group)
    first, second = (monomial_action(a).permuted(*canonical_order(a.configuration)) for a in (one, other))
    if not np.array_equal(first.configuration, second.configuration):
        return False
    modulus = group.m**2 * math.lcm(first.level, second.level)
    ours, theirs = _lift(first, group, modulus), _lift(second, group, modulus)
    row_action = RowAction(group, first.row_of[ours[0][:, first.starts]], symmetries_of(first.configuration, budget))
    for automorphism, symmetries in row_action.relabellings(second.row_of[theirs[0][:, second.starts]]):
        lifts = Lifts(first.configuration, row_action, modulus)
        label = lifts.label(*lifts.relabelled(theirs, automorphism, symmetries[0]))
        return label in lifts.equivalents(lifts.label(*ours), row_action.normaliser(budget), budget)
    return False


def _lift(action: GroupAction, group: AbelianGroup, modulus: int) -> Lift:
    """The elements of an action in the order of the abstract group, through any basis."""
    elements = action.elements

    def multiples(element: int) -> list[int]:
        found = [0]
        for _ in range(elements.orders[element] - 1):
            found.append(elements.table[found[-1], element])
        return found

    firsts = multiples(int(elements.orders.argmax()))
    seconds = np.flatnonzero(elements.orders == group.n).tolist()
    spans = (elements.table[firsts][:, multiples(b)].ravel() for b in seconds)
    span = next(span for span in spans if len(set(span)) == group.order)
    return elements.images[span], elements.phases[span] * (modulus // action.level)
