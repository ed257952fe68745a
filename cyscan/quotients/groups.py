"""Finite groups by name, and the abelian groups on two generators whose actions can be enumerated."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from cyscan.arrays import Ints
from cyscan.errors import InputError, OutOfScope

MAX_ORDER = 256

Subgroup = tuple[int, ...]  # ascending, so the identity is first
Signature = Counter[tuple[int, int, int]]

_FACTOR = r"[ZQSAG][1-9][0-9]{0,5}"


@dataclass(frozen=True)
class NamedGroup:
    """A group as its name describes it.

    Factors are cyclic Zn, dicyclic Qn of order n, Sn, An, and Gn for any non-abelian group of order n. They are joined
    by x for a direct product, and by rx for a semidirect one whose left side is normal.
    """

    name: str
    order: int
    abelian: bool

    @cached_property
    def signatures(self) -> list[Signature] | None:
        """The `signature` of each group that the name can mean; None if only the order and `abelian` are known."""
        tables = [_tables(factor) for factor in re.split("(?<!r)x", self.name)]
        if not all(tables):
            return None
        return [signature(_direct_product(choice)) for choice in itertools.product(*tables)]


@cache
def named_group(text: str) -> NamedGroup:
    """Read a name. Abelian groups get one spelling, and the suffixes of Braun's list are dropped.

    >>> named_group("z2 × Z_4"), named_group("Z2 x Z3").name, named_group("Z3 rx Z4$").order
    (NamedGroup(name='Z4xZ2', order=8, abelian=True), 'Z6', 12)
    """
    name = re.sub(r"\$+$|#[0-9]*$|[\s_{}/]", "", text.strip()).upper()
    name = name.translate(str.maketrans({"X": "x", "×": "x", "*": "x", "R": "r", "⋊": "rx", ":": "rx", "C": "Z"}))
    name = re.sub(r"(Z[0-9]+)\^([1-9])(?![0-9])", lambda match: "x".join([match[1]] * int(match[2])), name)
    if not re.fullmatch(rf"\(*{_FACTOR}\)*(r?x\(*{_FACTOR}\)*)*", name) or name.count("(") != name.count(")"):
        raise InputError(
            f"{text[:60]!r} is not the name of a group; examples are Z3, Z2xZ2, Q8, 'Z3 rx Z4', "
            "and G24 for any non-abelian group of order 24"
        )
    factors = [(factor[0], int(factor[1:])) for factor in re.findall(_FACTOR, name)]
    if any(n < 3 + (kind == "A") or (kind == "Q" and (n < 8 or n % 4)) for kind, n in factors if kind not in "ZG"):
        raise InputError(f"{text[:60]!r} is not the name of a group: the smallest of their kinds are Q8, S3 and A4")
    order = math.prod(n if kind in "ZQG" else math.factorial(min(n, 9)) // (1 + (kind == "A")) for kind, n in factors)
    if not 2 <= order <= MAX_ORDER:
        raise InputError(f"the order of the group {text[:60]!r} must be from 2 to {MAX_ORDER}")
    if not set(name) & set("QSAGr"):
        orders = [n for _, n in factors]
        for i, j in itertools.combinations(range(len(orders)), 2):
            orders[i], orders[j] = math.lcm(orders[i], orders[j]), math.gcd(orders[i], orders[j])
        return NamedGroup("x".join(f"Z{n}" for n in orders if n > 1), order, abelian=True)
    return NamedGroup(name, order, abelian=False)


@dataclass(frozen=True)
class Multiplication:
    """A group made from generators, with the identity first. Element k is the product of those in words[k]."""

    words: list[tuple[int, ...]]
    steps: Ints  # (order, generators): each element times each generator

    @cached_property
    def table(self) -> Ints:
        """(order, order), of products."""
        return np.array(self.products(np.arange(len(self.words)), self.steps.T, lambda column, step: step[column])).T

    @cached_property
    def orders(self) -> Ints:
        return element_orders(self.table)

    def products[T](self, identity: T, generators: Any, times: Callable[[T, Any], T]) -> list[T]:
        """Every element, from the generators in some other form."""
        found = {self.words[0]: identity}
        for word in self.words[1:]:
            found[word] = times(found[word[:-1]], generators[word[-1]])
        return list(found.values())


def multiplied_out(
    identity: Ints, products: Callable[[Ints], Iterable[Ints]], limit: int, name: str
) -> tuple[Multiplication, list[Ints]]:
    """A group and its elements, breadth first. `products` gives an element times each generator, in a normal form."""
    found, index, steps = [identity], {identity.tobytes(): 0}, []
    words: list[tuple[int, ...]] = [()]
    for k, element in enumerate(found):
        for generator, product in enumerate(products(element)):
            steps.append(index.setdefault(product.tobytes(), len(found)))
            if steps[-1] == len(found):
                found.append(product)
                words.append((*words[k], generator))
        if len(found) > limit:
            raise InputError(f"with it the matrices generate more than the {limit} elements of {name}")
    return Multiplication(words, np.array(steps).reshape(len(found), -1)), found


def element_orders(table: Ints) -> Ints:
    """From a multiplication table whose identity is element 0."""
    elements = power = np.arange(len(table))
    orders = np.ones(len(table), np.int64)
    while power.any():
        orders += power > 0
        power = np.where(power > 0, table[power, elements], 0)
    return orders


def signature(table: Ints) -> Signature:
    """How many elements have each order, size of centraliser and number of square roots."""
    roots = np.bincount(table.diagonal(), minlength=len(table))
    return Counter(zip(element_orders(table).tolist(), (table == table.T).sum(1).tolist(), roots.tolist()))


def _tables(factor: str) -> list[Ints]:
    if match := re.fullmatch("Z([0-9]+)", factor):
        return [_metacyclic(int(match[1]), 1, 1, 0)]
    if match := re.fullmatch("Q([0-9]+)", factor):
        return [_metacyclic(int(match[1]) // 2, 2, -1, int(match[1]) // 4)]
    if match := re.fullmatch("Z([0-9]+)rxZ([0-9]+)", factor):
        m, n = int(match[1]), int(match[2])
        return [_metacyclic(m, n, twist, 0) for twist in range(2, m) if pow(twist, n, m) == 1]
    if match := re.fullmatch("([SA])([0-9])", factor):
        return [_permutations(int(match[2]), even=match[1] == "A")]
    return []


def _permutations(count: int, even: bool) -> Ints:
    """The table of the symmetric or the alternating group."""
    elements = np.array(list(itertools.permutations(range(count))))
    if even:
        elements = elements[np.linalg.det(np.eye(count)[elements]) > 0]
    digits = count ** np.arange(count)[::-1]
    return np.searchsorted(elements @ digits, elements[:, elements] @ digits)


def _metacyclic(m: int, n: int, twist: int, carry: int) -> Ints:
    """The table of a^m = 1, b^n = a^carry, b a = a^twist b. Element i n + j is a^i b^j."""
    i, j = np.divmod(np.arange(m * n), n)
    twists = np.array([pow(twist, k, m) for k in range(n)])
    over, right = np.divmod(j[:, None] + j, n)
    return (i[:, None] + twists[j][:, None] * i + carry * over) % m * n + right


def _direct_product(tables: Iterable[Ints]) -> Ints:
    product = np.zeros((1, 1), np.int64)
    for table in tables:
        product = np.kron(product, np.ones_like(table)) * len(table) + np.kron(np.ones_like(product), table)
    return product


class AbelianGroup:
    """Z_m x Z_n with n dividing m, written additively. Element i n + j is (i, j)."""

    def __init__(self, m: int, n: int) -> None:
        self.m, self.n, self.order = m, n, m * n
        self.name = f"Z{m}xZ{n}" if n > 1 else f"Z{m}"
        self.generators = [n, 1] if n > 1 else [1]
        self.table = _metacyclic(m, n, 1, 0)
        self.orders = element_orders(self.table)
        self._grids: dict[Subgroup, Ints] = {}

    def span(self, a: int, b: int) -> Ints:
        """The elements i a + j b, as an array (order of a, order of b)."""
        i, j = np.ogrid[: self.orders[a], : self.orders[b]]
        return (i * (a // self.n) + j * (b // self.n)) % self.m * self.n + (i * a + j * b) % self.n

    def grid(self, subgroup: Subgroup) -> Ints:
        """The subgroup as the `span` of a basis, whose second order divides its first."""
        if subgroup not in self._grids:
            a = max(subgroup, key=self.orders.tolist().__getitem__)
            spans = (self.span(a, b) for b in subgroup if self.orders[a] * self.orders[b] == len(subgroup))
            self._grids[subgroup] = next(span for span in spans if len(set(span.flat)) == len(subgroup))
        return self._grids[subgroup]

    def coordinates(self, subgroup: Subgroup, modulus: int) -> Ints:
        """The two characters dual to the basis of `grid`: phases (2, order) out of `modulus`, zero off the subgroup."""
        grid = self.grid(subgroup)
        phases = np.zeros((2, self.order), np.int64)
        phases[:, grid] = np.indices(grid.shape) * modulus // np.reshape(grid.shape, (2, 1, 1))
        return phases

    @cached_property
    def automorphisms(self) -> Ints:
        """Each as the images of all elements, with the identity map first."""
        firsts, seconds = np.flatnonzero(self.orders == self.m), np.flatnonzero(self.orders == self.n)
        spans = (self.span(a, b).ravel().tolist() for a in firsts.tolist() for b in seconds.tolist())
        return np.array(sorted(span for span in spans if len(set(span)) == self.order))


@cache
def abelian_group(text: str) -> AbelianGroup:
    """The named group, if it is cyclic or a product of two cyclic groups."""
    group = named_group(text)
    if not group.abelian or group.name.count("x") > 1:
        raise OutOfScope(
            f"actions are enumerated for cyclic groups and products of two, not for {group.name}; "
            "an action of any other group can be checked if its generators are given"
        )
    m = int(group.name.partition("x")[0][1:])
    return AbelianGroup(m, group.order // m)


def groups_of_order(order: int) -> list[str]:
    """The cyclic groups and products of two.

    >>> groups_of_order(16)
    ['Z16', 'Z8xZ2', 'Z4xZ4']
    """
    return [named_group(f"Z{order // n}xZ{n}").name for n in range(1, math.isqrt(order) + 1) if order % n**2 == 0]


def is_prime(order: int) -> bool:
    return order > 1 and all(order % k for k in range(2, math.isqrt(order) + 1))
