"""Arguments that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from cyscan.errors import InputError, located


def count(text: str) -> int:
    """A whole number, which may be written as 1e5."""
    try:
        if float(text) == int(float(text)):
            return int(text) if str(text).isdigit() else int(float(text))
    except (ValueError, OverflowError):
        pass
    raise typer.BadParameter(f"expected a whole number, not {text!r}")


def numbers(text: str | None, option: str) -> list[float] | None:
    """
    >>> numbers("{1, 2.5}", "--kahler")
    [1.0, 2.5]
    """
    try:
        return None if text is None else [float(part) for part in re.split(r"\s*,\s*|\s+", text.strip("[]{}() "))]
    except ValueError:
        raise InputError(f"{option}: expected numbers with commas between them, not {text!r}") from None


def assignments(texts: list[str] | None) -> dict[str, complex]:
    """
    >>> assignments(["psi=0.5+1I"])
    {'psi': (0.5+1j)}
    """
    try:
        pairs = (text.replace(" ", "").split("=") for text in texts or ())
        return {name: complex(re.sub(r"\*?[iI]$", "j", value)) for name, value in pairs}
    except ValueError:
        raise InputError(f"--set: expected a name and a number, as in psi=0.5+0.1j, not {texts}") from None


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
