"""Formulas as papers, LaTeX, Mathematica, SymPy and Sage print them, rewritten in one plain notation."""

import re
import unicodedata
from collections.abc import Callable

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-")
_SUBSCRIPTS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_SIGNS = dict.fromkeys("−–‐‑", "-") | dict.fromkeys("·⋅×∗", "*") | {"√": "\\sqrt ", "≡": "=", "\u2062": " "}
_WOLFRAM = {"imaginaryi": "I", "exponentiale": "E", "invisibletimes": ""}

_INDEX = r"\s*+_\s*+(?:[0-9]++|\{[0-9,\s]++\})|\[\[[0-9,\s]++\]\]|\[[0-9,\s]++\]"
_INDEXED = rf"(?<![A-Za-z])(?!(?i:exp|sqrt|cos|sin)\[)([A-Za-z]++)([0-9]*+(?:{_INDEX})++)"
_LAYOUT = r"\\(?:begin|end|label|tag)\{[\w*:.-]*+\}|\\(?:left|right|[bB]igg?[lr]?|q?quad|nonumber|notag|rm)(?![A-Za-z])"


def _character(match: re.Match[str]) -> str:
    """Italic and wide forms become plain ones, and a Greek letter its LaTeX name."""
    character = match[0]
    if unicodedata.decomposition(character).startswith(("<font>", "<compat>", "<wide>", "<noBreak>")):
        character = unicodedata.normalize("NFKC", character)
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character[0], "")):
        name = greek[2].lower().replace("lamda", "lambda")
        return f"\\{name if greek[1] == 'SMALL' else name.title()} "
    return _SIGNS.get(character, character)


def _indexed(match: re.Match[str]) -> str:
    return match[1] + "_".join(re.findall("[0-9]+", match[2])) + " "


# In order. What no rule knows is left for the parser to refuse.
_RULES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"\\(?:(\\)|\r?\n)", lambda match: " " if match[1] else ""),  # LaTeX's new line, and Mathematica's continued one
    (r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻]+", lambda match: f"^{{{match[0].translate(_SUPERSCRIPTS)}}}"),
    (r"[₀-₉]+", lambda match: f"_{{{match[0].translate(_SUBSCRIPTS)}}}"),
    (r"[^\x00-\x7f]", _character),
    (r"\\\[([A-Za-z]++)\]", lambda match: f" {_WOLFRAM.get(match[1].lower(), match[1].lower())} "),
    (_LAYOUT + r"|\\[,;:! ]|[&$~]", " "),
    (r"\\(?:mathrm|mathit|text|operatorname)\{([A-Za-z]++)\}", r"\\\1 "),
    (r"\\(?:cdot|times)(?![A-Za-z])", "*"),
    (r"\\equiv(?![A-Za-z])|[:=]=", "="),
    (r"\\[dt]frac", r"\\frac"),
    (r"\\sqrt\s*+\[([0-9]++)\]", r"\\root{\1}"),
    (r"\\sqrt\s*+([0-9]++)(?!\.[0-9])", r"\\sqrt{\1}"),
    (r"(?<=[A-Za-z])\\(?=[A-Za-z])", " "),
    (r"\\(?=[A-Za-z{}])|\b(?:np|numpy|sp|sympy|math|cmath)\.", ""),
    (r"(?<=[A-Za-z])(\^(?:[0-9]|\{[0-9]++\}))(_(?:[0-9]++|\{[0-9,\s]++\}))", r"\2\1"),  # x^5_0
    (r"Subscript\[\s*+([A-Za-z]++)\s*+,([0-9,\s]++)\]", _indexed),
    (_INDEXED, _indexed),
    (r"(?<=[0-9.])`++[0-9.]*+", ""),  # Mathematica's precision
    (r"(?<=[0-9.])\*\^(?=[-+]?[0-9])", "e"),
    (r"\*\*", "^"),
]
_COMPILED = [(re.compile(pattern), replacement) for pattern, replacement in _RULES]


def plain(text: str) -> str:
    r"""
    >>> plain(r"z_{1}^{5} − 1.5*^-3\psi z[2]**5 + z₃⁵").split()
    ['z1', '^{5}', '-', '1.5e-3psi', 'z2', '^5', '+', 'z3', '^{5}']
    """
    for pattern, replacement in _COMPILED:
        text = pattern.sub(replacement, text)
    return text.strip()
