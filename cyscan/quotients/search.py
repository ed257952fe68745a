"""The four steps together: from a CICY and a group to its free actions, their smoothness and their Hodge numbers."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from cyscan.catalogs.load import load_geometry
from cyscan.errors import InputError
from cyscan.geometry.splitting import threefold_configuration
from cyscan.quotients.actions import Action, GroupAction
from cyscan.quotients.budget import UNLIMITED, Budget, Undecided
from cyscan.quotients.enumeration import enumerate_actions
from cyscan.quotients.freeness import Verdict, freeness
from cyscan.quotients.groebner import Ideal
from cyscan.quotients.groups import MAX_ORDER, AbelianGroup, abelian_group, groups_of_order
from cyscan.quotients.hodge import quotient_hodge_numbers
from cyscan.quotients.indices import allowed_orders
from cyscan.quotients.smoothness import Smoothness, smoothness


@dataclass(frozen=True)
class Quotient:
    """An action with its verdicts. The numbers are those of X/G, and None unless it is known to be smooth."""

    action: Action
    verdict: Verdict
    smoothness: Smoothness
    h11: int | None = None
    h21: int | None = None
    euler: int | None = None

    @property
    def group(self) -> str:
        return self.action.group

    @property
    def free(self) -> bool | None:
        return self.verdict.free

    @property
    def smooth(self) -> bool | None:
        return self.smoothness.smooth

    @property
    def rests_on(self) -> str:
        """What the last verdict that was tried rests on."""
        return self.smoothness.rests_on if self.free else self.verdict.rests_on

    def to_json(self) -> dict[str, Any]:
        """Also an action file, which `read_actions` accepts."""
        fixed, singular = self.verdict.witness, self.smoothness.witness
        return self.action.to_json() | {
            "free": self.free,
            "smooth": self.smooth,
            "h11": self.h11,
            "h21": self.h21,
            "euler": self.euler,
            "rests_on": {"free": self.verdict.rests_on, "smooth": self.smoothness.rests_on},
            "fixed_component": fixed and asdict(fixed),
            "singular_point": singular and singular.to_json(),
        }


@dataclass(frozen=True)
class QuotientSearch:
    """The free actions that a search found, one from each equivalence class."""

    quotients: tuple[Quotient, ...]
    complete: bool  # whether these are all; the smoothness of some may be undecided even so
    undecided: str | None  # what was cut short and why, or None if everything was decided


def judge(action: Action, budget: Budget = UNLIMITED) -> Quotient:
    """Freeness; if it is free, smoothness; and if it is smooth too, the Hodge numbers."""
    return _completed(action, freeness(action, budget), budget)


def fresh_budget(seconds: float | None) -> Budget:
    """One that will not be spent on loading and compiling code."""
    if seconds is not None:
        load_kernels()
    return Budget(seconds)


def allowed_groups(geometry: Any) -> list[str]:
    """The cyclic groups and products of two whose orders the indices allow."""
    return [name for order in allowed_orders(geometry) if order <= MAX_ORDER for name in groups_of_order(order)]


def search_free_actions(
    geometry: Any, group: str | Sequence[str] | None = None, seconds: float | None = None
) -> QuotientSearch:
    """The free linear actions on a CICY threefold's configuration, within a limit on CPU time.

    It takes a group or several; without any, all of `allowed_groups`, smallest first. A group's actions are all found
    before any is tested for smoothness, which is the slow step.
    """
    named = isinstance(geometry, str | os.PathLike | dict)
    configuration = threefold_configuration(load_geometry(geometry) if named else geometry)
    names = group if isinstance(group, list | tuple) else [group]
    if group is not None and not all(isinstance(name, str) for name in names):
        raise InputError(f"a group is given by its name, such as 'Z2xZ2', not {group!r}")
    groups = (
        allowed_groups(configuration)
        if group is None
        else list(dict.fromkeys(abelian_group(name).name for name in names))
    )
    budget = fresh_budget(seconds)
    quotients: list[Quotient] = []
    gaps: dict[str, list[str]] = {}
    for name, found, gap in free_by_group(configuration, groups, budget):
        if gap:
            gaps.setdefault(gap, []).append(name)
        quotients += [_completed(action, verdict, budget) for action, verdict in found]
    notes = [f"the search for {', '.join(names)} is incomplete: {cause}" for cause, names in gaps.items()]
    if unsure := [quotient.smoothness.rests_on for quotient in quotients if quotient.smooth is None]:
        notes.append(f"smoothness is undecided for {len(unsure)} of {len(quotients)} actions: {unsure[0]}")
    return QuotientSearch(tuple(quotients), not gaps, "; ".join(notes) or None)


def free_actions(
    geometry: Any, group: str | Sequence[str] | None = None, seconds: float | None = None
) -> list[Quotient]:
    """All free linear actions of the group on a CICY threefold's configuration, up to equivalence.

    Raises `Undecided` rather than return an incomplete list; `search_free_actions` keeps what it found.

    >>> [(quotient.group, quotient.smooth, quotient.h11, quotient.h21) for quotient in free_actions("quintic")]
    [('Z5', True, 1, 21), ('Z5xZ5', True, 1, 5)]
    """
    search = search_free_actions(geometry, group, seconds)
    if not search.complete:
        raise Undecided(search.undecided)
    return list(search.quotients)


def free_by_group(
    configuration: Any, groups: Sequence[str], budget: Budget
) -> Iterator[tuple[str, list[tuple[GroupAction, Verdict]], str | None]]:
    """Each group with its free actions, smooth or not, and what cut its search short, if anything did.

    A group is passed over if an earlier one is a subgroup of it and has no free action.
    """
    barren: list[AbelianGroup] = []
    for group in map(abelian_group, groups):
        if any(group.m % subgroup.m == group.n % subgroup.n == 0 for subgroup in barren):
            continue
        found, gap = [], None
        try:
            for action in enumerate_actions(configuration, group.name, screened=True, budget=budget):
                if (verdict := freeness(action, budget)).free:
                    found.append((action, verdict))
                gap = verdict.rests_on if verdict.free is None else gap
        except Undecided as error:
            gap = str(error)
        if not found and not gap:
            barren.append(group)
        yield group.name, found, gap


def _completed(action: Action, verdict: Verdict, budget: Budget) -> Quotient:
    if not verdict.free:
        return Quotient(action, verdict, Smoothness(None, "not tested, since the action is not known to be free"))
    smooth = smoothness(action, budget)
    return Quotient(action, verdict, smooth, **(asdict(quotient_hodge_numbers(action)) if smooth.smooth else {}))


@cache
def load_kernels() -> None:
    freeness(action := next(enumerate_actions([[5]], "Z5", screened=True)))
    quotient_hodge_numbers(action)
    Ideal(1, 2, UNLIMITED).extended([[([1], 1)]])
