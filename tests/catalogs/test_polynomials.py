"""Polynomials as papers and programs print them."""

import re

import numpy as np
import pytest
import sympy

from cyscan import InputError, load_geometry
from cyscan.catalogs.expressions import parse_polynomial

Z = np.array([0.3 + 1j, -0.7 + 0.2j])
W = np.exp(0.4j * np.pi)


def dwork(term, product, first=0):
    return " + ".join(term.replace("#", str(first + k)) for k in range(5)) + product


def terms(manifold):
    return [(p.exponents.tolist(), p.coefficients.tolist()) for p in manifold.polynomials]


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("-x0^2 + 1/2 x1", lambda x, y: -(x**2) + y / 2),
        ("2x0x1 − (x_0 - I x1)**3", lambda x, y: 2 * x * y - (x - 1j * y) ** 3),
        ("Exp[2 Pi I/5] x0^{2} - 5psi*x1/4", lambda x, y: W * x**2 - 5 * 3j * y / 4),
        ("1e-3 x0^2^2 + 2^-1 sqrt(-4) x1", lambda x, y: 1e-3 * x**4 + 1j * y),
        (r"e^{2\pi i/5} x_0 + E^((2*I)/5*Pi)*x[1] + (-1)^(2/5)", lambda x, y: W * (x + y + 1)),
        (r"\tfrac{1}{2}x^2_0 \cdot \sqrt{3} - \frac{x_1}{\sqrt2}", lambda x, y: x**2 * 3**0.5 / 2 - y / 2**0.5),
        ("1.5*^-3 x[[0]] + 2.`16.*^2 Subscript[x, 1] + 1.2\\\n5", lambda x, y: 1.5e-3 * x + 200 * y + 1.25),
        ("3 × 10⁻² 𝑥₀²x₁ – √2 ψ", lambda x, y: 0.03 * x**2 * y - 2**0.5 * 3j),
        ("(1+2j)*x[0] + np.cos(np.pi/3)*x[1]", lambda x, y: (1 + 2j) * x + y / 2),
        (r"$\left(x_0 + \mathrm{i}\,x_1\right)^2 \\ &\quad + \psi x_0$.", lambda x, y: (x + 1j * y) ** 2 + 3j * x),
        ("x0^2 == psix1", lambda x, y: x**2 - 3j * y),
        ("psi = x0", lambda x, y: 3j - x),
        ("0 = x0 - x1", lambda x, y: x - y),
    ],
    ids=lambda value: ascii(value) if isinstance(value, str) else "",
)
def test_the_value_of_a_text(text, function):
    polynomial = parse_polynomial(text, ["x0", "x1"], {"psi": 3j})
    assert (Z**polynomial.exponents).prod(1) @ polynomial.coefficients == pytest.approx(function(*Z))


@pytest.mark.parametrize("negative", ["-4", "1/-0.25", "-2 * 2", "-(2^2)", "(-4)^1", "(2i)^2", "(-2i)^2", "psi"])
@pytest.mark.parametrize("root", ["sqrt({})", "({})^0.5"])
def test_a_root_is_the_principal_one_however_its_argument_came_about(root, negative):
    polynomial = parse_polynomial(root.format(negative), ["x0"], {"psi": complex(-4, -0.0)})
    assert polynomial.coefficients[0] == pytest.approx(2j)


def test_the_sign_of_a_zero_does_not_make_another_manifold():
    def quintic(last, **more):
        return load_geometry({"ambient": [4], "polynomials": [f"x0^5 + x1^5 + x2^5 + x3^5 {last} x4^5"], **more}).key

    assert quintic("- 2") == quintic("+ 2 i i") == quintic("+ psi", parameters={"psi": [-2, -0.0]})


@pytest.mark.parametrize(
    "text",
    [
        dwork("z_#^5", r" - 5\psi z_1z_2z_3z_4z_5 = 0,", first=1),
        "P(Z_0, ..., Z_4) := " + dwork("Z_{#}^{5}", r" - 5 \, \psi \, Z_0 Z_1 Z_2 Z_3 Z_4"),
        dwork("z[#]^5", r" - 5*\[Psi]*z[1]*z[2]*z[3]*z[4]*z[5] == 0", first=1),
        dwork("y#**5", " = 5*psi*y0*y1*y2*y3*y4"),
        sum(x**5 for x in sympy.symbols("x:5")) - 5 * sympy.prod(sympy.symbols("psi x:5", seq=True)),
    ],
    ids=["latex", "label", "mathematica", "equation", "sympy"],
)
def test_the_dwork_quintic_from_anywhere(text):
    manifold = load_geometry({"ambient": 4, "polynomials": text, "parameters": {"ψ": "1/4"}}, parameters={"psi": 2j})
    assert terms(manifold) == terms(load_geometry("dwork-quintic", parameters={"psi": 2j}))


@pytest.mark.parametrize(
    ("names", "coordinates"),
    [
        ("x_0 x_1 y_0 y_1 y_2 y_3", None),
        ("x1 x2 y0 y1 y2 y3", None),
        ("z_1 z_2 w_1 w_2 w_3 w_4", ["z", "w"]),
        ("s t a b c e", "s, t, a, b, c, e"),
        ("x_{1,0} x_{1,1} x[2,0] x[2][1] x_{2,2} x_{2,3}", ["x_{1,0}", "x1_1", *(f"x[2, {k}]" for k in range(4))]),
    ],
)
def test_coordinates_by_factor(names, coordinates):
    text = "{0}^2 ({2}^4 + 2 {3}^4 + 3 {4}^4 + 4 {5}^4) + {1}^2 (5 {2}^4 + {3}^4 + {4}^4 + {5}^4) + {0}{1}{2}^3{3}"
    expected = load_geometry({"ambient": [1, 3], "polynomials": text.format(*(f"x{k}" for k in range(6)))})
    keys = {"ambient": [1, 3], "polynomials": "P_1 = " + text.format(*names.split()), "coordinates": coordinates}
    assert terms(load_geometry(keys)) == terms(expected)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"polynomials": "x1^5 + x2^5 + x3^5 + x4^5"}, "cannot tell whether the 5 coordinates are x0 to x4, or x1"),
        ({"polynomials": dwork("x#^5", "+ z0^5")}, "unknown name 'z0'"),
        ({"polynomials": "x05 + x15 + x25 + x35 + x45"}, "unknown name 'x05'"),
        ({"polynomials": dwork("z#^5", "+ z1", first=1)}, "with z1 to z5 as x0 to x4: polynomials[0] is not homog"),
        ({"polynomials": dwork("x#^5", "+ e x0^5")}, "unknown name 'e'"),
        ({"polynomials": dwork("x#^5", "+ psi x0^5"), "parameters": {"pis": 1}}, "did you mean 'psi'?"),
        ({"polynomials": "psi x0^5", "parameters": {"psi": 1, "ψ": 2}}, "given twice"),
        ({"polynomials": "a^5", "coordinates": "a b c d"}, "give 5 names"),
        ({"polynomials": "a^5", "coordinates": "a b c d a"}, "given twice"),
        ({"ambient": [2, 2], "polynomials": "w0^3 z0^3"}, "list the `coordinates`"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_names_are_never_guessed(keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_geometry({"ambient": 4} | keys)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *[("x0 +", "ends too soon"), ("x0^-1", "whole number"), ("x0^1.5", "whole number"), ("(x0", "expected ')'")],
        *[("1/x0", "must be a number"), ("x0/0", "divided by zero"), ("x0 - x0", "is zero"), ("1,5 x0", "','")],
        *[("__import__('os')", "unexpected '_'"), ("9^9^9^9", "out of range"), ("x0 + 1e-999 x1", "out of range")],
        *[("1/2j x0", "part of the divisor"), (r"x0/2\pi", "part of the divisor"), (r"\frac12 x0", "'frac12'")],
        *[(r"\sqrt[3]{2} x0", "'root'"), ("2ⁱ x0", "'ⁱ'"), ("1½ x0", "'½'"), ("x0 = x1 = 0", "unexpected '='")],
        ("x2 = x0 + x1", "unknown name 'x2'"),
        (r"\sum_i x_i^5", "unknown name 'sum_i'"),
    ],
)
def test_bad_polynomials(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_polynomial(text, ["x0", "x1"])
