"""Whether an action is free on the generic invariant member."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cyscan.errors import InputError
from cyscan.quotients.actions import GroupAction, exact_matrix, root_text
from cyscan.quotients.budget import UNLIMITED, Budget, Undecided
from cyscan.quotients.family import Family, invariant_family
from cyscan.quotients.fields import PrimeField
from cyscan.quotients.fixed_loci import Cycles, cycles_of, met_components
from cyscan.quotients.groups import is_prime
from cyscan.quotients.systems import Ring, solvable_cases


@dataclass(frozen=True)
class FixedComponent:
    """A component of the fixed locus of one element in the ambient space, which the manifold meets.

    It is a product with a factor for each cycle of rows: an eigenspace of matrix^(length of the cycle) in any of them.
    """

    word: tuple[int, ...]  # the element, as a product of generators counted from 0
    matrix: list[list[int | str]]  # the element on the coordinates
    rows: tuple[tuple[int, ...], ...]
    eigenvalues: tuple[int | str, ...]
    dimensions: tuple[int, ...]


@dataclass(frozen=True)
class Verdict:
    free: bool | None  # None is undecided
    rests_on: str
    witness: FixedComponent | None = None


def freeness(action: GroupAction, budget: Budget = UNLIMITED) -> Verdict:
    """Free, not free with a witness, or undecided when the budget runs out.

    Hall's condition on each element refutes exactly, and settles a group of prime order. For other groups the invariant
    family is smaller than any one element's, so a member over a finite field is intersected with each fixed component.
    """
    elements = action.elements
    met = met_components(action.configuration, elements.images[1:], elements.phases[1:], action.level)
    for element in (np.flatnonzero(met[:, 0] >= 0) + 1).tolist():
        witness = _witness(action, element, met[element - 1].tolist())
        return Verdict(False, "proof: Hall's condition holds on a fixed component", witness)
    if is_prime(action.order):
        return Verdict(True, "proof: Hall's condition fails on every fixed component")
    family = invariant_family(action)
    try:
        for element in _prime_subgroups(action):
            cycles = _cycles(action, element)
            for choice in itertools.product(*map(cycles.eigenspaces, range(len(cycles.sizes)))):
                if all(_meets(family, attempt, element, cycles, choice, budget) for attempt in range(2)):
                    reason = "evidence: two random members, over two finite fields, both meet a fixed component"
                    return Verdict(False, reason, _witness(action, element, choice))
    except Undecided as error:
        return Verdict(None, str(error))
    return Verdict(True, "proof: each fixed component is missed by a member over a finite field")


def are_free(actions: Sequence[GroupAction]) -> NDArray[np.bool_]:
    """Exact verdicts on a batch of actions of prime order. Those that share a configuration are judged together."""
    batches = defaultdict(list)
    for index, action in enumerate(actions):
        batches[action.group, len(action.configuration), action.configuration.tobytes()].append(index)
    free = np.zeros(len(actions), bool)
    for indices in batches.values():
        batch = [actions[index] for index in indices]
        if not is_prime(batch[0].order):
            raise InputError(f"action {indices[0]}: a batch takes groups of prime order, and not {batch[0].group}")
        levels = np.repeat([action.level for action in batch], counts := [len(action.images) for action in batch])
        images, phases = np.concatenate([a.images for a in batch]), np.concatenate([a.phases for a in batch])
        moves = met_components(batch[0].configuration, images, phases, levels)[:, 0] < 0
        free[indices] = np.logical_or.reduceat(moves, np.cumsum(counts) - counts)  # a generator may be the identity
    return free


def _prime_subgroups(action: GroupAction) -> Iterator[int]:
    """A generator for each conjugacy class of subgroups of prime order. Every stabiliser contains such a subgroup."""
    table, seen = action.elements.table, set[int]()
    inverses = table.argmin(1)
    for element, order in enumerate(action.elements.orders.tolist()):
        if is_prime(order) and element not in seen:
            yield element
            power = element
            while power:
                seen.update(table[table[:, power], inverses].tolist())
                power = table[power, element]


def _cycles(action: GroupAction, element: int) -> Cycles:
    return cycles_of(
        action.configuration, action.elements.images[element], action.elements.phases[element], action.level
    )


def _witness(action: GroupAction, element: int, choice: Sequence[int]) -> FixedComponent:
    cycles, count, elements = _cycles(action, element), len(action.row_of), action.elements
    choice = choice[: len(cycles.sizes)]
    return FixedComponent(
        elements.words[element],
        exact_matrix(elements.images[element, :count], elements.phases[element, :count], action.level),
        tuple(tuple(np.flatnonzero(cycles.of_row == cycle).tolist()) for cycle in range(len(choice))),
        tuple(root_text(value, cycles.modulus) for value in choice),
        tuple(cycles.eigenspaces(cycle)[value] for cycle, value in enumerate(choice)),
    )


def _meets(family: Family, attempt: int, element: int, cycles: Cycles, choice: Sequence[int], budget: Budget) -> bool:
    """Whether a random member has a zero on the component."""
    budget.check()
    field, coefficients = family.finite_member(attempt)
    values, blocks = _parametrised(family.action, element, cycles, choice, field)
    ring = Ring(len(values), field.prime)
    substitution = [ring.variables[variable] * factor for variable, factor in values]
    restricted = []
    for equation in range(len(cycles.of_equation)):
        terms = family.equations == equation
        restricted.append(ring.polynomial(family.exponents[terms], coefficients[terms]).compose(*substitution))
    return any(solvable_cases(ring, restricted, blocks, budget))


def _parametrised(
    action: GroupAction, element: int, cycles: Cycles, choice: Sequence[int], field: PrimeField
) -> tuple[list[tuple[int, int]], list[list[int]]]:
    """Each coordinate of the component as a multiple of a variable, and the variables of each of its factors.

    This solves g x = t x, with t the eigenvalue on the first row of each cycle and 1 on the others.
    """
    images, phases = action.elements.images[element].tolist(), action.elements.phases[element].tolist()
    scales = np.zeros(len(cycles.of_row), np.int64)
    scales[np.unique(cycles.of_row, return_index=True)[1]] = choice
    values: dict[int, tuple[int, int]] = {}
    blocks: list[list[int]] = [[] for _ in choice]
    for start, row in enumerate(action.row_of):
        symbol, phase, path = start, 0, {}
        while symbol not in values and symbol not in path:
            path[symbol] = phase
            phase += scales[action.row_of[symbol]] - phases[symbol] * (cycles.modulus // action.level)
            symbol = images[symbol]
        if closes := bool(path) and phase % cycles.modulus == 0:
            blocks[cycles.of_row[row]].append(start)
        values |= {symbol: (start, field.phase(phase, cycles.modulus) * int(closes)) for symbol, phase in path.items()}
    return [values[symbol] for symbol in range(len(values))], blocks
