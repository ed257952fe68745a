"""An action modulo a prime, in a basis that makes it as nearly monomial as it can be.

The prime divides no denominator, no determinant and not the group's order. So eigenspaces and invariant polynomials
keep their dimensions, and what a member over the finite field proves holds for the generic complex one.
"""

import itertools
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cyscan.arrays import Ints
from cyscan.errors import OutOfScope
from cyscan.geometry.canonical import as_matrix
from cyscan.quotients.actions import Action, GroupAction
from cyscan.quotients.dense import MAX_PRIMES, DenseAction
from cyscan.quotients.fields import PrimeField, prime_field
from cyscan.quotients.fixed_loci import Cycles, cycles_of

Forms = tuple[Ints, Ints, int]  # images and phases (order, symbols), and their level


@dataclass(frozen=True, eq=False)
class Reduction:
    field: PrimeField
    matrices: Ints  # (order, symbols, symbols), each rescaled so that it is conjugate to its row of `forms`
    forms: Forms
    basis: Ints  # its columns are the new basis, in terms of the action's own


class _NoEigenvalue(Exception):
    """The field lacks one."""


@lru_cache(maxsize=8)
def reduction(action: Action, skip: int) -> Reduction:
    """Modulo the largest prime that will do, after skipping some."""
    if isinstance(action, GroupAction):
        field, elements = prime_field(action.level * action.order, skip), action.elements
        identity, units = np.eye(elements.images.shape[1], dtype=np.int64), field.phases(elements.phases, action.level)
        return Reduction(field, identity[elements.images] * units[..., None], forms(action), identity)
    assert isinstance(action, DenseAction)
    taken = [reduction(action, earlier).field.prime for earlier in range(skip)]
    for field, generators in action.residues():
        if field.prime not in taken:
            try:
                return _dense_reduction(action, field, generators)
            except _NoEigenvalue:
                continue
    raise OutOfScope(
        f"none of {MAX_PRIMES} prime fields holds all the eigenvalues; "
        "rescale the coordinates and generators so that the matrices have finite order"
    )


def forms(action: Action) -> Forms:
    """Each element as a monomial matrix. Those of a dense action are each in a basis of their own, so make no group."""
    if isinstance(action, GroupAction):
        return action.elements.images, action.elements.phases, action.level
    return reduction(action, 0).forms


def element_cycles(action: Action, element: int, known: Forms | None = None) -> Cycles:
    images, phases, level = known or forms(action)
    return cycles_of(action.configuration, images[element], phases[element], level)


def monomial_action(action: Action) -> GroupAction:
    """An equivalent action by monomial matrices. A supersolvable group, such as an abelian one, always has one.

    `PrimeField.log` turns entries into roots of unity. What it drops has an order prime to the group's, so it is a
    coboundary: a rescaling of the basis and the generators.
    """
    if isinstance(action, GroupAction):
        return action
    finite = reduction(action, 0)
    matrices = finite.matrices[action.elements.steps[0]]
    if ((matrices > 0).sum(2) > 1).any():
        raise OutOfScope(f"no basis was found in which this action of {action.group} is monomial")
    phases = np.vectorize(finite.field.log)(matrices.max(2))
    return GroupAction(action.configuration, action.group, matrices.argmax(2), phases, finite.field.order).reduced()


def _dense_reduction(action: DenseAction, field: PrimeField, generators: Ints) -> Reduction:
    identity = np.eye(generators.shape[1], dtype=np.int64)
    kinds = [(s >= len(action.row_of), degrees) for s, degrees in enumerate(as_matrix(action.weights.T))]
    blocks = [[s for s, other in enumerate(kinds) if other == kind] for kind in dict.fromkeys(kinds)]
    products = action.elements.products(identity, generators, field.product)
    matrices, images, phases = map(np.array, zip(*(_form(action, field, blocks, matrix) for matrix in products)))
    spaces = [identity[:, block] for block in blocks]
    basis = _permuted_basis(field, action.elements.table, np.arange(action.order), matrices, spaces)
    return Reduction(field, field.conjugated(matrices, basis), (images, phases, action.order), basis)


def _form(action: DenseAction, field: PrimeField, blocks: list[list[int]], matrix: Ints) -> tuple[Ints, Ints, Ints]:
    """An element, rescaled to have finite order, and the images and phases of a monomial matrix conjugate to that.

    It permutes the blocks: the factors, and then the sets of equations of one degree. On each cycle of them, the power
    that returns to the first block can be made diagonal.
    """
    images, phases, done = np.zeros(len(matrix), np.int64), np.zeros(len(matrix), np.int64), set[int]()
    for block in blocks:
        images[block] = next(other for other in blocks if matrix[block[0], other].any())
    for index, block in enumerate(blocks):
        if block[0] in done:
            continue
        power, last = np.eye(len(block), dtype=np.int64), block
        while last[0] not in done:
            done.add(last[0])
            power, last = field.product(power, matrix[last][:, images[last]]), images[last].tolist()
        if len(values := field.eigenvalues(power)) < len(block):
            raise _NoEigenvalue
        if index < len(action.configuration):
            factors = [values[0] if row == index else 1 for row in range(len(action.configuration))]
            matrix = action.rescaled(matrix, factors, field.prime)
            values = [value * pow(values[0], -1, field.prime) for value in values]
        phases[block] = [field.log(value) * action.order // field.order for value in values]
    return matrix, images, phases


def _permuted_basis(field: PrimeField, table: Ints, subgroup: Ints, matrices: Ints, spaces: list[Ints]) -> Ints:
    """From spaces that the subgroup permutes: a basis of the first in each orbit, and its images in the others."""
    frame, owner = np.hstack(spaces), np.repeat(np.arange(len(spaces)), [space.shape[1] for space in spaces])
    matrices, basis = field.conjugated(matrices, frame), np.zeros_like(frame)
    for index in range(len(spaces)):
        if not basis[:, own := owner == index].any():
            targets = owner[matrices[:, :, own.argmax()].argmax(1)]
            kept = targets == index
            inner = _split_basis(field, table, subgroup[kept], matrices[np.ix_(kept, own, own)])
            for target, element in zip(*np.unique(targets, return_index=True)):
                basis[:, owner == target] = field.product(matrices[element][:, own], inner)
    return field.product(frame, basis)


def _split_basis(field: PrimeField, table: Ints, subgroup: Ints, matrices: Ints) -> Ints:
    """Cut a space into the eigenspaces of one element: that whose eigenspaces the most others permute.

    In a supersolvable group there is one whose eigenspaces they all permute, so the result is monomial.
    """
    identity = np.eye(matrices.shape[1], dtype=np.int64)
    scalar = (matrices == matrices[:, :1, :1] * identity).all((1, 2))
    if scalar.all():
        return identity

    def normaliser(place: int) -> Ints:
        element = subgroup[place]
        powers = np.array([*itertools.accumulate([element] * len(subgroup), lambda power, _: table[power, element])])
        conjugates = table[table[subgroup, element], table.argmin(1)[subgroup]]
        return np.flatnonzero(np.isin(conjugates, table[np.ix_(powers, subgroup[scalar])]))

    best = max(np.flatnonzero(~scalar).tolist(), key=lambda place: len(normaliser(place)))
    values, kept = dict.fromkeys(field.eigenvalues(matrices[best])), normaliser(best)
    spaces = [field.kernel(matrices[best] - value * identity).T for value in values]
    return _permuted_basis(field, table, subgroup[kept], matrices[kept], spaces)
