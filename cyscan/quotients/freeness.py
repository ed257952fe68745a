"""Whether an action is free on the generic invariant member."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import mul

import numpy as np
from numpy.typing import NDArray

from cyscan.arrays import Ints
from cyscan.errors import InputError
from cyscan.quotients.actions import Action, GroupAction, exact_matrix, root_text
from cyscan.quotients.budget import UNLIMITED, Budget, Undecided
from cyscan.quotients.family import FiniteFamily, invariant_family
from cyscan.quotients.fields import PrimeField
from cyscan.quotients.fixed_loci import met_components
from cyscan.quotients.groups import is_prime
from cyscan.quotients.reduction import Reduction, element_cycles, forms, monomial_action, reduction
from cyscan.quotients.systems import Polynomial, Ring, solvable_cases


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
    field: PrimeField | None = None  # for a dense action, whose matrix is given modulo a prime


@dataclass(frozen=True)
class Verdict:
    free: bool | None  # None is undecided
    rests_on: str
    witness: FixedComponent | None = None


def freeness(action: Action, budget: Budget = UNLIMITED) -> Verdict:
    """Free, not free with a witness, or undecided when the budget runs out.

    Hall's condition on each element refutes exactly, and settles a group of prime order. For other groups the invariant
    family is smaller than any one element's, so a member over a finite field is intersected with each fixed component.
    """
    images, phases, level = forms(action)
    met = met_components(action.configuration, images[1:], phases[1:], level)
    for element in (np.flatnonzero(met[:, 0] >= 0) + 1).tolist():
        witness = _witness(action, element, met[element - 1].tolist())
        return Verdict(False, "proof: Hall's condition holds on a fixed component", witness)
    if is_prime(action.order):
        return Verdict(True, "proof: Hall's condition fails on every fixed component")
    family = invariant_family(action)
    try:
        for element in _prime_subgroups(action):
            choice = _met_component(action, family.finite(0), element, budget)
            if choice and _met_component(action, family.finite(1), element, budget):
                reason = "evidence: two random members, over two finite fields, both meet a fixed component"
                return Verdict(False, reason, _witness(action, element, choice))
    except Undecided as error:
        return Verdict(None, str(error))
    return Verdict(True, "proof: the fixed locus of each element is missed by a member over a finite field")


def are_free(actions: Sequence[Action]) -> NDArray[np.bool_]:
    """Exact verdicts on a batch of actions of prime order. Those that share a configuration are judged together."""
    batches = defaultdict(list)
    for index, action in enumerate(actions):
        batches[action.group, len(action.configuration), action.configuration.tobytes()].append(index)
    free = np.zeros(len(actions), bool)
    for indices in batches.values():
        if not is_prime((first := actions[indices[0]]).order):
            raise InputError(f"action {indices[0]}: a batch takes groups of prime order, and not {first.group}")
        batch = [monomial_action(actions[index]) for index in indices]
        levels = np.repeat([action.level for action in batch], counts := [len(action.images) for action in batch])
        images, phases = np.concatenate([a.images for a in batch]), np.concatenate([a.phases for a in batch])
        moves = met_components(batch[0].configuration, images, phases, levels)[:, 0] < 0
        free[indices] = np.logical_or.reduceat(moves, np.cumsum(counts) - counts)  # a generator may be the identity
    return free


def _prime_subgroups(action: Action) -> Iterator[int]:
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


def _witness(action: Action, element: int, choice: Sequence[int]) -> FixedComponent:
    cycles, count, field = element_cycles(action, element), len(action.row_of), None
    if isinstance(action, GroupAction):
        elements = action.elements
        matrix = exact_matrix(elements.images[element, :count], elements.phases[element, :count], action.level)
    else:
        finite = reduction(action, 0)
        field = finite.field
        matrix = field.conjugated(finite.matrices[element], field.inverse(finite.basis))[:count, :count].tolist()
    choice = choice[: len(cycles.sizes)]
    return FixedComponent(
        action.elements.words[element],
        matrix,
        tuple(tuple(np.flatnonzero(cycles.of_row == cycle).tolist()) for cycle in range(len(choice))),
        tuple(root_text(value, cycles.modulus) for value in choice),
        tuple(cycles.eigenspaces(cycle)[value] for cycle, value in enumerate(choice)),
        field,
    )


def _met_component(action: Action, family: FiniteFamily, element: int, budget: Budget) -> tuple[int, ...] | None:
    """The eigenvalues of a fixed component on which a random member has a zero."""
    budget.check()
    finite = family.reduction
    member, cycles = family.member(finite.field.prime), element_cycles(action, element, finite.forms)
    ring = Ring(len(action.row_of), finite.field.prime)
    chosen = member.equations == np.arange(len(cycles.of_equation))[:, None]
    polynomials = [ring.polynomial(member.exponents[terms], member.values[terms]) for terms in chosen]
    factors: list[list[tuple[int, list[int], dict[int, Polynomial]]]] = []  # eigenvalue, variables, coordinates in them
    for cycle in range(len(cycles.sizes)):
        symbols = np.flatnonzero(cycles.of_row[action.row_of] == cycle).tolist()
        factors.append([])
        for value in cycles.eigenspaces(cycle):
            basis = _eigenspace(action, finite, element, symbols, finite.field.phase(value, cycles.modulus))
            variables = [ring.variables[symbol] for symbol in symbols]
            coordinates = {s: sum(map(mul, variables, column)) for s, column in zip(symbols, basis.T.tolist())}
            factors[-1].append((value, symbols[: len(basis)], coordinates))
    for component in itertools.product(*factors):
        choice, blocks, parts = zip(*component)
        substitution = [value for _, value in sorted(item for part in parts for item in part.items())]
        if any(solvable_cases(ring, (p.compose(*substitution) for p in polynomials), blocks, budget)):
            return choice
    return None


def _eigenspace(action: Action, finite: Reduction, element: int, symbols: list[int], eigenvalue: int) -> Ints:
    """On a cycle of rows, the solutions of g x = t x, with t the eigenvalue on the first row and 1 on the others."""
    scales = np.where(action.row_of[symbols] == action.row_of[symbols[0]], eigenvalue, 1)
    return finite.field.kernel(finite.matrices[element][np.ix_(symbols, symbols)] - np.diag(scales))
