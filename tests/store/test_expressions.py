"""Random expressions, against Python's own arithmetic and against the reader's guards."""

import math
import pickle
import random

import pyarrow as pa
import pytest

from cyscan.analysis.columns import Column
from cyscan.analysis.groups import Grouping
from cyscan.errors import InputError
from cyscan.store.expressions import canonical, directed, names_in, split
from cyscan.store.filters import Condition, Formula

FULL = pa.table({"n": [-7, 0, 3, 12], "x": [2.5, -0.0, 3.0, -1e3], "t": [[1, 2], [3, 0, 0], [-7, 5], [2, 2]]})
GAPS = pa.table(
    {"id": ["a", "", None], "n": [2**62, None, -(2**63)], "x": [math.nan, math.inf, None], "b": [True, None, False]}
    | {"t": [[], None, [1.5, None]], "m": [[[1], []], [None], None], "words": [["a"], [], None], "lambda": [1, 2, 3]}
)
ATOMS = [
    *GAPS.column_names,
    "N",
    "0",
    "-1",
    "1e400",
    "9" * 400,
    "2.5",
    "'a'",
    "none",
    "true",
    "[]",
    "[1, 'a']",
    "[none]",
]
ATOMS += ["[1, 2.5]", "['a']", "(true, false)", "b''", "...", "1j", "'\\ud800'", "[[1]]", "[9007199254740993, 0.5]"]
SIGNS = [*"+-*/%^<>=&|,@.:", "**", "==", "!=", " in ", " not in ", " is ", " and ", "//", "<<", " if "]
FORMS = [
    "({})",
    "-{}",
    "!{}",
    "abs({})",
    "len({})",
    "sqrt({})",
    "{}[0]",
    "{}[-1]",
    "{}[99999999999]",
    "mean({})",
    "[{}]",
]
FORMS += ["min({})", "distinct({})", "sum({})", "median({})", "y = {}", "{} desc"]


def number(rng, depth):
    if not depth:
        return rng.choice(["n", "x", "t[0]", "t[-1]", "len(t)", "2", "0.5", "7"])
    a, b = number(rng, depth - 1), number(rng, rng.randrange(depth))
    return rng.choice([f"{a} + {b}", f"{a} - {b}", f"{a} * {b}", f"({a}) / ({b})", f"{a} % ({b})", f"abs(-({a}))"])


def condition(rng, depth):
    a, b, c = (number(rng, rng.randrange(3)) for _ in range(3))
    if not depth:
        return rng.choice([f"{a} < {b} <= {c}", f"{a} != {b}", f"{a} in [0, 3, 2.5]", f"{a} not in t", "t == [2, 2]"])
    p, q = condition(rng, depth - 1), condition(rng, rng.randrange(depth))
    return rng.choice([f"{p} and {q}", f"{p} or {q}", f"not ({p})"])


def anything(rng, depth):
    if not depth:
        return rng.choice(ATOMS)
    text = anything(rng, depth - 1)
    if rng.random() < 0.05:
        return text[: (cut := rng.randrange(len(text)))] + rng.choice("\0\n'\"“\\([{#é\ud800") + text[cut:]
    if rng.random() < 0.4:
        return rng.choice(FORMS).format(text)
    return text + rng.choice(SIGNS) + anything(rng, rng.randrange(depth))


def check_against_python(seed):
    """Returns the number of values compared: Python has none where it divides by zero."""
    rng, compared = random.Random(seed), 0
    text = rng.choice([number, condition])(rng, rng.randrange(4))
    for row, found in zip(FULL.to_pylist(), Formula(canonical(text), FULL.schema).values(FULL).to_pylist()):
        try:
            expected = eval(text, row)
        except ZeroDivisionError:
            continue
        assert (found, type(found)) == (expected, type(expected)), text
        compared += 1
    return compared


def check_guards(seed):
    """Returns how many of the readers took the text. The others must refuse it as bad input."""
    rng, taken = random.Random(seed), 0
    text = anything(rng, rng.randrange(4))

    def column():
        for term, _ in map(directed, split(text)):
            found = Column.of(term, GAPS.schema)
            values = found.values(GAPS)
            assert (values.type, len(values)) == (found.type, len(GAPS)), text
            assert not found.formula or found.reads <= names_in(found.text), text

    def groups():
        grouping = Grouping("b", text, GAPS.schema)
        assert sum(map(len, grouping.results([grouping.partial(GAPS)]))) == 3, text

    for read in (column, groups):
        try:
            read()
            taken += 1
        except InputError:
            pass
    return taken


def test_expressions_give_what_python_does():
    assert sum(map(check_against_python, range(400))) > 1000


@pytest.mark.parametrize("text", ["x in t", "x not in t"])
def test_an_empty_value_is_neither_in_a_column_of_lists_nor_outside_it(text):
    table = pa.table({"x": [None, math.nan, 1.0, 2.0], "t": [[1.0]] * 4})
    assert Condition(text, table.schema).values(table).to_pylist() == [None, None, "not" not in text, "not" in text]


def test_any_text_gives_a_column_or_is_refused():
    assert 100 < sum(map(check_guards, range(1000))) < 1000


@pytest.mark.parametrize("form", ["({}) % 5", "0 <= ({}) <= 9", "({}) in [0, 1, 3]"])
def test_nesting_costs_in_proportion_up_to_the_limit(form):
    text = "n"
    for _ in range(98):
        text = form.format(text)
    formula = pickle.loads(pickle.dumps(Formula(text, FULL.schema)))
    assert formula.values(FULL).to_pylist() == [eval(text, row) for row in FULL.to_pylist()]


def test_a_column_may_have_the_name_of_one_of_pythons_words():
    assert Condition(canonical("lambda > 1"), GAPS.schema).values(GAPS).to_pylist() == [False, True, True]
