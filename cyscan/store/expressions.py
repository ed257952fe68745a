"""Read expressions and lists of them as people type them, in the manner of Python, SQL or C."""

import ast
import functools
import keyword
import re
import sys
from collections.abc import Collection, Sequence

from cyscan.errors import InputError, suggestion

MAX_LENGTH, MAX_DEPTH, MAX_TERMS = 100_000, 100, 1000

Terms = str | Sequence[str] | None

_TOKEN = re.compile(
    r"""'(?:\\.|[^'\\])*'?|"(?:\\.|[^"\\])*"?|[‘“][^’”]*[’”]?|[^\W\d]\w*|&&|\|\||[=!<>]=|<>|\s+|.""", re.DOTALL
)
_SPELLINGS = {
    **{word: word for word in ("and", "or", "not", "in", "is")},
    **{"&&": " and ", "&": " and ", "||": " or ", "|": " or ", "!": " not ", "~": " not "},
    **{"=": "==", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">=", "^": "**", "−": "-"},
}
_CONSTANTS = ("True", "False", "None")


def tokens(text: str) -> list[str]:
    """Quoted text, names, operators, spaces and single characters, which together are the whole text."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"the expression is longer than the limit of {MAX_LENGTH:,} characters")
    return _TOKEN.findall(text)


def split(terms: Terms) -> list[str]:
    """
    >>> split("h11, h21 in [86, 128], ',' in reason,")
    ['h11', 'h21 in [86, 128]', "',' in reason"]
    """
    if isinstance(terms, str):
        parts: list[list[str]] = [[]]
        depth = 0
        for token in tokens(terms):
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            parts.append([]) if token == "," and depth == 0 else parts[-1].append(token)
        terms = ["".join(part) for part in parts]
    found = list(dict.fromkeys(term.strip() for term in (() if terms is None else terms) if term.strip()))
    if len(found) > MAX_TERMS:
        raise InputError(f"the list has more than the limit of {MAX_TERMS:,} terms")
    return found


def named(term: str) -> tuple[str | None, str]:
    """
    >>> named("big = volume >= 100"), named("h11 == 2")
    (('big', 'volume >= 100'), (None, 'h11 == 2'))
    """
    match = re.fullmatch(r"([^\W\d]\w*)\s*=(?!=)\s*(.*)", term, re.DOTALL)
    return (match[1], match[2]) if match else (None, term)


def directed(term: str) -> tuple[str, bool]:
    """A sort key, and whether it sorts downwards. A minus sign before more than a name belongs to the expression.

    >>> [directed(term) for term in ("-id", "volume DESC", "h11 asc", "-h11 + h21")]
    [('id', True), ('volume', True), ('h11', False), ('-h11 + h21', False)]
    """
    *rest, last = term.rsplit(maxsplit=1)
    if rest and last.lower() in ("asc", "desc"):
        return rest[0], last.lower() == "desc"
    return (match[1], True) if (match := re.fullmatch(r"[-−]\s*([\w.]+)", term)) else (term, False)


def checked_limit(limit: float | None) -> int | None:
    """
    >>> checked_limit(1e5), checked_limit(10**30)
    (100000, None)
    """
    if limit is not None and (limit < 0 or limit % 1):
        raise InputError(f"the limit cannot be negative or a fraction, as {limit} is")
    return None if limit is None or limit > sys.maxsize else int(limit)


@functools.lru_cache(maxsize=64)  # also since ast.parse can fail when Dask's threads call it at once
def parsed(text: str) -> ast.expr:
    typed = tokens(text)
    too_deep = InputError(f"the expression is nested too deeply: the limit is {MAX_DEPTH} levels")
    try:
        tree = ast.parse(_python(typed), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{text[:200]!r} is not an expression: {getattr(error, 'msg', error)}") from None
    except (RecursionError, MemoryError):
        raise too_deep from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if any(isinstance(node, ast.expr) for node in level):
        raise too_deep
    return tree


def _python(typed: Sequence[str]) -> str:
    parts, after_text = [], False
    for token in typed:
        if token.isspace():
            parts.append(" ")
            continue
        if token == "#" or (after_text and token[0] in "'\"‘“"):  # Python would drop the rest, or join the two
            raise ValueError(f"unexpected {token[:20]}")
        after_text = token[0] in "'\"‘“"
        if token[0] in "‘“" and token[-1] in "’”":
            parts.append(repr(token[1:-1]))
        else:
            reserved = keyword.iskeyword(token) and token not in _CONSTANTS  # a column may be called lambda
            parts.append(_SPELLINGS.get(token.lower(), token + "_" * reserved))
    return "".join(parts).strip()


def canonical(text: str) -> str:
    """
    >>> canonical("h11=2 AND !(volume^2 ≥ 1e3 || source = “a=b”)")
    "h11 == 2 and (not (volume ** 2 >= 1000.0 or source == 'a=b'))"
    """
    return ast.unparse(parsed(text))


def _readings(name: str) -> list[str]:
    return [name, name.lower(), *[name[:-1]] * (name.endswith("_") and keyword.iskeyword(name[:-1]))]


def known_as(name: str, names: Collection[str]) -> str | None:
    """The one of `names` that is meant: the same, or else its lower case."""
    return next((reading for reading in _readings(name) if reading in names), None)


def no_column(name: str, names: Collection[str]) -> InputError:
    return InputError(f"there is no column {name[:80]!r} (text goes in quotes); {suggestion(name, names)}")


def names_in(text: str) -> set[str]:
    """The columns that an expression may read, before there is a table to check it against.

    >>> sorted(names_in("H11 == 2 and source != 'sigma'"))
    ['H11', 'h11', 'source']
    """
    return {name for node in ast.walk(parsed(text)) if isinstance(node, ast.Name) for name in _readings(node.id)}
