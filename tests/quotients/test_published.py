"""Against Braun (arXiv:1003.3235) and Constantin, Gray and Lukas (arXiv:1607.01830)."""

import csv
from collections import defaultdict

import pytest

from cyscan.quotients.action_files import read_listed_actions
from cyscan.quotients.enumeration import enumerate_actions, equivalent
from cyscan.quotients.freeness import freeness
from cyscan.quotients.groups import groups_of_order
from cyscan.quotients.indices import allowed_orders
from cyscan.quotients.search import free_actions, judge


def test_every_listed_action_is_free_and_smooth_with_the_listed_hodge_numbers(braun):
    assert len(braun) == 148
    for listed in braun:
        quotient = judge(listed.action)
        assert (quotient.free, quotient.smooth, quotient.h11, quotient.h21) == (True, True, listed.h11, listed.h21)
        assert listed.gap_id[0] in allowed_orders(listed.action.configuration)


def test_the_enumeration_finds_each_listed_action_in_exactly_one_class(braun):
    covered = defaultdict(list)
    for listed in braun:
        if listed.action.group in groups_of_order(listed.action.order):
            covered[listed.cicy, listed.action.group].append(listed.action)
    assert sum(map(len, covered.values())) == 140  # all but seven non-abelian ones and Z2 x Z2 x Z2
    for (_, group), actions in covered.items():
        found = list(enumerate_actions(actions[0].configuration, group, screened=True))
        for action in actions:
            assert sum(equivalent(action, other) for other in found) == 1


@pytest.mark.parametrize(("group", "count"), [("Z2", 166), ("Z3", 31), ("Z5", 5)])
def test_the_cicys_with_a_free_action_of_prime_order_are_those_of_the_table(reference_data, cicys, group, count):
    with open(reference_data / "quotients" / "free_groups_by_cicy.csv") as file:
        listed = {int(row["num"]) for row in csv.DictReader(file) if group in row["groups"].split(";")}
    found = {number for number, matrix in cicys.items() if next(enumerate_actions(matrix, group, screened=True), None)}
    assert found == listed
    assert len(found) == count


def test_the_symmetry_in_the_full_list_is_read_and_free(reference_data):
    (listed,) = read_listed_actions(reference_data / "cicy" / "cicylist_excerpt.m")
    assert (listed.cicy, listed.action.group, freeness(listed.action).free) == (4, "Z2", True)


@pytest.mark.parametrize(
    ("geometry", "group", "hodge"),
    [
        ("quintic", "Z5xZ5", {(1, 5)}),
        ("bicubic", "Z3 x Z3", {(2, 11)}),
        ("tetraquadric", "Z4", {(2, 18)}),
        ("tetraquadric", "Z8", {(1, 9)}),
        ("tetraquadric", "Z2xZ2", {(4, 20)}),
        ("tian-yau", "Z3", {(6, 9)}),  # the cover is (14, 23), with two ambient classes
        ("schoen", "Z3", {(7, 7)}),
        ("schoen", "Z3xZ3", {(3, 3)}),
        ("quintic", "Z2", set()),
        ("bicubic", "Z9", set()),
    ],
)
def test_well_known_quotients(geometry, group, hodge):
    assert {(quotient.h11, quotient.h21) for quotient in free_actions(geometry, group) if quotient.smooth} == hodge
