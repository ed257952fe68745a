"""Arguments that several commands share."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from cyscan.errors import InputError, located


def count(text: str) -> int:
    """A whole number, which may be written as 1e5 or 10^5."""
    if re.fullmatch("-?[0-9]{1,30}", str(text)):
        return int(text)
    from cyscan.catalogs.expressions import Dotted, real_number

    with suppress(InputError):
        value = real_number(re.sub("(?<=[0-9])_(?=[0-9]{3})", "", text))
        if value.is_integer() and not isinstance(value, Dotted):
            return int(value)
    raise typer.BadParameter(f"expected a whole number, such as 50000 or 5e4, not {text!r:.80}")


def numbers(text: str | None, option: str) -> list[float] | None:
    """With commas between them, or else spaces, and in any brackets.

    >>> numbers("{1, 5/2}", "--kahler"), numbers("O(1 −1)", "--hym")
    ([1.0, 2.5], [1.0, -1.0])
    """
    from cyscan.catalogs.expressions import real_number

    if text is None:
        return None
    brackets = re.fullmatch(r"\[(.*)\]|\{(.*)\}|(?:O|(?=.*[,\s]))\(((?:[^()]|\([^()]*+\))*+)\)", text.strip())
    inner = "".join(brackets.groups("")) if brackets else text
    with located(option):
        return [real_number(part.strip()) for part in (inner.split(",") if "," in inner else inner.split() or [""])]


def assignments(texts: list[str] | None) -> dict[str, complex]:
    """
    >>> assignments(["psi=0.5+1I"])
    {'psi': (0.5+1j)}
    """
    from cyscan.catalogs.expressions import complex_number

    values: dict[str, complex] = {}
    with located("--set"):
        for name, equals, value in (map(str.strip, text.partition("=")) for text in texts or ()):
            if not equals or not name:
                raise InputError(f"expected a name and a number, as in psi=0.5+0.1j, not {name + equals + value!r:.80}")
            if name in values:
                raise InputError(f"{name} is given twice")
            values[name] = complex_number(value)
    return values


def loaded(geometry: str, seed: int, parameters: list[str] | None, kahler: str | None) -> tuple[Any, Any]:
    from cyscan.catalogs.load import load_geometry

    manifold, moduli = load_geometry(geometry, seed, parameters=assignments(parameters)), numbers(kahler, "--kahler")
    with located("--kahler" if kahler else geometry):
        return manifold, manifold.kahler_class(moduli)


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def counted(help: str) -> typer.models.OptionInfo:
    return typer.Option(parser=count, metavar="N", help=help)


Geometry = Annotated[str, typer.Argument(help="A built-in name, a matrix, cicy:N, ks:H11:N, weights:..., or a file.")]
Kahler = Annotated[
    str | None, typer.Option(help="Kahler moduli, such as 1,2. By default the geometry's own, or the tip.")
]
Seed = Annotated[int, typer.Option(help="Draws the points, and the coefficients where none are given.")]
Parameters = Annotated[list[str] | None, typer.Option("--set", help="A parameter of the polynomials, such as psi=0.5.")]
Out = Annotated[Path | None, typer.Option(help="A new folder to store the result in.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
