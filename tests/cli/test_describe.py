import json
import math

import pytest
from scan.scanning import command, refusal

from cyscan.cli.output import cell
from cyscan.plain import json_text


def test_json_has_the_exact_numbers():
    found = json.loads(command("describe", "bicubic", "--kahler", "1,2", "--json").out)
    expected = {"dimension": 3, "h11": 2, "h21": 83, "euler": -162, "favourable": True, "c2": [36, 36], "volume": 9}
    assert {name: found[name] for name in expected} == expected
    assert found["intersection_numbers"] == [[0, 0, 1, 3], [0, 1, 1, 3]]
    assert found["divisor_volumes"] == [12, 7.5]


def test_text_has_a_line_per_value():
    lines = dict(
        line.split(None, 1) for line in command("describe", "dwork-quintic", "--set", "psi=2i").out.splitlines()
    )
    assert (lines["euler"], lines["favourable"], lines["volume"]) == ("-200", "true", "0.833333")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bicubic --kahler=1,-1", "--kahler: the Kahler class [1.0, -1.0] is outside the ambient Kahler cone"),
        ("bicubic --kahler=1", "--kahler: the Kahler class needs 2 numbers"),
        ("bicubic --kahler=1,nan", "expected a number, not 'nan'"),
        ("bicubic --kahler=one", "--kahler: expected a number, not 'one'"),
        ("dwork-quintic --set=psi", "--set: expected a name and a number"),
        ("dwork-quintic --set=phi=1", "no polynomial has the parameter 'phi'"),
        ("bicubik", "did you mean 'bicubic'?"),
        ("absent.json", "absent.json: no such file"),
    ],
)
def test_bad_input(arguments, message):
    assert message in refusal("describe", *arguments.split(), "--json")


def test_json_is_strict():
    assert json_text({"a": [math.nan, 1.5], "b": math.inf}) == '{"a": [null, 1.5], "b": null}'


@pytest.mark.parametrize(("error", "text"), [(0.25, "12.35 ± 0.25"), (31.0, "12 ± 31"), (math.nan, "12.3456")])
def test_a_value_is_shown_to_the_digits_of_its_error(error, text):
    assert cell({"x": 12.3456, "x_err": error}, "x") == text
