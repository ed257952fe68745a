"""Each parser gives back what was written, and meets any other text with an InputError. The examples are seeded."""

import json
import math
import re
from contextlib import suppress

import numpy as np
import pytest
import sympy
import yaml
from catalogs.readers import READERS, document
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cyscan import InputError, load_geometry
from cyscan.catalogs.cicy_lists import parse_cicy_list
from cyscan.catalogs.expressions import parse_polynomial
from cyscan.catalogs.kreuzer_skarke import parse_polytope_list
from cyscan.catalogs.palp import palp_vertices
from cyscan.catalogs.weights import weights_of
from cyscan.cli.options import assignments, count, numbers
from cyscan.quotients.cyclotomic import read_entry

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=HealthCheck)
X, PSI = sympy.symbols("x0:3"), sympy.Symbol("psi")
POINT = dict(zip([*X, PSI], [0.3 + 1j, -0.7 + 0.2j, 1.1 - 0.4j, 0.6j]))
PIECES = ["0", "-1", "1e308", "9" * 30, "null", "true", "[]", "{}", "x", "1.5", "\n", "->", "−", *'^/(){}[],:"\\_=* ']

reals = st.floats(allow_nan=False, allow_infinity=False)
gaps = st.sampled_from([" ", "   ", "\t", ", "])
exact = st.one_of(
    st.fractions(-9, 9, max_denominator=7).map(sympy.Rational),
    st.sampled_from([sympy.I, sympy.sqrt(2), 1 / sympy.sqrt(3), sympy.exp(2 * sympy.pi * sympy.I / 5)]),
)


def formulas(leaves):
    def joined(parts):
        pairs = st.tuples(parts, parts)
        return pairs.map(sum) | pairs.map(math.prod) | parts.map(lambda base: base**2)

    return st.recursive(leaves, joined, max_leaves=6)


def matrices(entries, heights, widths):
    return widths.flatmap(lambda width: st.lists(st.lists(entries, min_size=width, max_size=width), **heights))


def braces(value):
    return str(value).translate(str.maketrans("[]", "{}"))


@pytest.mark.parametrize("name", READERS)
@seeded
@given(data=st.data())
def test_a_damaged_text_is_read_or_refused(name, data):
    read, samples = READERS[name]
    tokens = re.findall(r"\w+|\W", data.draw(st.sampled_from(samples)))
    changes = st.tuples(st.integers(0, len(tokens)), st.integers(0, 3), st.sampled_from(PIECES) | st.text(max_size=3))
    for place, length, piece in data.draw(st.lists(changes, min_size=1, max_size=3)):
        tokens[place : place + length] = [piece]
    with suppress(InputError):
        read("".join(tokens))


@pytest.mark.parametrize("name", READERS)
def test_the_samples_are_read(name):
    read, samples = READERS[name]
    for text in samples:
        read(text)


@seeded
@given(formulas(exact | st.sampled_from([*X, PSI]) | st.sampled_from([sympy.Float(1.5e-20), sympy.Float(0.25)])))
def test_a_polynomial_as_sympy_prints_it_in_three_languages(formula):
    formula += X[0] ** 99  # so that it is not zero
    z = np.array([POINT[x] for x in X])
    for text in (str(formula), sympy.latex(formula), sympy.mathematica_code(formula)):
        polynomial = parse_polynomial(text, ["x0", "x1", "x2"], {"psi": POINT[PSI]})
        found = (z**polynomial.exponents).prod(1) @ polynomial.coefficients
        assert found == pytest.approx(complex(formula.evalf(subs=POINT)), rel=1e-9), text


@seeded
@given(formulas(exact))
def test_an_exact_entry_has_its_value_and_survives_its_own_text(formula):
    for text in (str(formula), sympy.mathematica_code(formula)):
        entry = read_entry(text)
        assert complex(entry) == pytest.approx(complex(formula), abs=1e-9)
        assert not read_entry(entry.to_json()) + entry * -1


@seeded
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | reals | st.text("ab -:#é'\n{", max_size=6),
        lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text("abc", min_size=1), values, max_size=3),
        max_leaves=10,
    ),
    st.booleans(),
)
def test_yaml_gives_back_the_values(value, flow):
    for text in (yaml.safe_dump(value, default_flow_style=flow, allow_unicode=True), json.dumps(value)):
        assert json.dumps(document(text), sort_keys=True) == json.dumps(value, sort_keys=True)


@seeded
@given(st.lists(reals, min_size=1, max_size=4), gaps, st.sampled_from(["%s", "[%s]", "{%s}", "O(%s)"]), st.integers())
def test_numbers_on_the_command_line(values, gap, brackets, whole):
    assert numbers(brackets % gap.join(map(repr, values)), "--kahler") == values
    assert assignments([f"psi={complex(*values[:2])}"]) == {"psi": complex(*values[:2])}
    assert count(str(whole % 10**20)) == whole % 10**20


@seeded
@given(st.sampled_from([[[5]], [[3], [3]], [[3, 3]], [[1, 1], [3, 0], [0, 3]], [[2, 0], [1, 4]]]), gaps)
def test_a_configuration_matrix(matrix, gap):
    rows = "; ".join(f"{sum(row) - 1}|{gap.join(map(str, row))}" for row in matrix)
    for text in (braces(matrix), str(np.array(matrix)), f"[{rows}]"):
        assert load_geometry(text).configuration.tolist() == matrix


@seeded
@given(
    st.lists(matrices(st.integers(-99, 99), {"min_size": 6, "max_size": 8}, st.integers(3, 5)), min_size=1, max_size=3),
    st.booleans(),
    gaps,
    st.sampled_from(["\n", "\r\n", "\n\n", " # a note\n"]),
)
def test_palp_text_gives_back_the_vertices(polytopes, by_columns, gap, end):
    tables = [np.transpose(vertices) if by_columns else np.array(vertices) for vertices in polytopes]
    text = "".join(gap.join(map(str, row)) + end for table in tables for row in (table.shape, *table))
    records = parse_polytope_list(text.splitlines(keepends=True))
    assert [palp_vertices(*record.content) for record in records] == polytopes


@seeded
@given(matrices(st.integers(1, 999), {"min_size": 1, "max_size": 4}, st.integers(4, 7)), gaps)
def test_a_list_of_weights(systems, gap):
    lines = [gap.join(map(str, [sum(weights), *weights])) + "\n" for weights in systems]
    assert [weights_of(record.content) for record in parse_polytope_list(lines)] == systems


@seeded
@given(
    st.lists(matrices(st.integers(0, 12), {"min_size": 1, "max_size": 4}, st.integers(1, 4)), min_size=1, max_size=3),
    st.sampled_from([" ", "\n", "\n  "]),
)
def test_a_list_of_cicys_in_each_format(listed, space):
    entries = dict(enumerate(listed, start=1))
    rules = ", ".join(f"{{Num -> {number}, Conf -> {braces(matrix)}}}" for number, matrix in entries.items())
    for text in (
        "".join(f"Num : {number}\n" + "".join(f"{braces(row)}\n" for row in rows) for number, rows in entries.items()),
        json.dumps({number: {"matrix": matrix} for number, matrix in entries.items()}).replace(" ", space),
        f"L = {{{rules}}}".replace(" ", space),
    ):
        records = parse_cicy_list(text.splitlines(keepends=True))
        assert {record.number: list(map(list, record.configuration)) for record in records} == entries
