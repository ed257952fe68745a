"""Which names in a geometry's polynomials are its coordinates, and in which order."""

import re
from collections import Counter
from collections.abc import Sequence

from cyscan.catalogs.expressions import NAME
from cyscan.catalogs.notation import plain
from cyscan.errors import InputError
from cyscan.geometry.toric import ToricVariety


def plain_name(text: str) -> str:
    r"""
    >>> plain_name("y_{0}"), plain_name(r"\psi"), plain_name("ψ₁")
    ('y0', 'psi', 'psi1')
    """
    if len(text) > 100 or not re.fullmatch(NAME, name := plain(text)):
        raise InputError(f"{text!r:.80} is not a name, such as psi or y_1")
    return name


def coordinate_names(ambient: ToricVariety, given: Sequence[str] | None, used: Sequence[str]) -> list[str]:
    """`given` has a name for each coordinate, or a letter for each projective factor.

    Without it, the names `used` in the polynomials show one letter for all coordinates, or x, y and z for factors.
    """
    if given is not None and len(given) == ambient.coordinates:
        return list(given)
    indexed = [(match[1], int(match[2])) for name in used if (match := re.fullmatch("([A-Za-z]+)([0-9]{1,4})", name))]
    sizes, counts = [factor + 1 for factor in ambient.factors or ()], Counter(letter for letter, _ in indexed)
    if given is not None:
        letters = list(given)
    elif len(sizes) > 1 and len(counts) == len(sizes) and sorted(counts) == list("xyz"[: len(sizes)]):
        letters = sorted(counts)
    else:
        letters = [max(counts, key=lambda letter: (letter == "x", counts[letter]), default="x")]
    if len(letters) not in (1, len(sizes)) or not all(map(str.isalpha, letters)):
        factors = f", or a letter for each of the {len(sizes)} factors" * (len(sizes) > 1)
        raise InputError(f"coordinates: give {ambient.coordinates} names{factors}, not {letters!r:.80}")
    return [
        name
        for letter, size in zip(letters, sizes if len(letters) > 1 else [ambient.coordinates])
        for name in _numbered(letter, size, {index for other, index in indexed if other == letter})
    ]


def _numbered(letter: str, size: int, indices: set[int]) -> list[str]:
    """They count from 0 if the first is there, and from 1 if the last is."""
    if indices and 0 < min(indices) <= max(indices) < size:
        raise InputError(
            f"cannot tell whether the {size} coordinates are {letter}0 to {letter}{size - 1}, or {letter}1 to "
            f"{letter}{size}, since the polynomials have neither {letter}0 nor {letter}{size}; list the `coordinates`"
        )
    first = int(max(indices, default=0) == size and 0 not in indices)
    return [f"{letter}{index}" for index in range(first, first + size)]
