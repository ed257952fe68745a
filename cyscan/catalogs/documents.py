"""Read a YAML or JSON file into a pydantic model, with errors of one line that name the key."""

import itertools
import json
import re
import typing
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from cyscan.catalogs.expressions import Dotted, real_number
from cyscan.errors import InputError, suggestion

MAX_BYTES = 20_000_000
MAX_VALUES = 2_000_000  # ten characters of text count as one
MAX_NESTING = 32


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    def the_one_of(self, *keys: str, optional: bool = False) -> str | None:
        """Which of the keys is given; an error if several are."""
        given = [key for key in keys if getattr(self, key) is not None]
        if len(given) > 1 or not (given or optional):
            wanted, found = ([type(self).model_fields[key].alias or key for key in group] for group in (keys, given))
            raise InputError(f"give one of {', '.join(wanted)}" + f", not {' and '.join(found)}" * bool(given))
        return given[0] if given else None


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise InputError(f"expected a number, not {str(value).lower()}")
    return real_number(value) if isinstance(value, str) and not re.fullmatch("-?[0-9]+", value) else value


def _count(value: Any) -> Any:
    if isinstance(value := _number(value), Dotted):
        raise InputError(f"{value:.3f} may mean {value:.0f} or {1000 * value:.0f}; write it without the dot")
    return value


def _listed(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if isinstance(value, list | tuple | range) else [value]


Integer = Annotated[int, BeforeValidator(_count)]
Real = Annotated[float, BeforeValidator(_number)]
OneOrMore = BeforeValidator(_listed)
Below = tuple[type[BaseModel] | None, tuple[str, ...]]  # the model under a key, and the words that it takes


def read_document(path: Path) -> Any:
    """The plain values in a file: JSON if it is named so, otherwise YAML 1.2."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the file: {getattr(error, 'strerror', error)}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_BYTES // 10**6} MB")
    if not data.strip():
        raise InputError("the file is empty")
    if path.suffix.lower() == ".json":
        return _within_limits(json_values(data))
    from cyscan.catalogs.yaml_values import yaml_values

    return _within_limits(yaml_values(data, MAX_VALUES, MAX_NESTING))


def json_values(data: bytes | str) -> Any:
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        hint = "; JSON has double quotes, and no comments or trailing commas"
        raise InputError(f"line {error.lineno}, column {error.colno}: {error.msg}{hint}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"at byte {error.start}: {error.reason}; save the file as UTF-8 text") from None
    except RecursionError:
        raise InputError(f"the values are nested deeper than the limit of {MAX_NESTING}") from None
    except ValueError as error:  # a repeated key, or a number of thousands of digits
        raise InputError(str(error).partition(";")[0]) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"the key {key!r:.80} is given twice")
        mapping[key] = value
    return mapping


def _within_limits(document: Any) -> Any:
    """Level by level, since aliases let a short YAML file stand for an enormous value."""
    level, count = [document], 0
    for _ in range(MAX_NESTING + 1):
        below = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        count += sum(map(len, below)) + sum(len(item) // 10 for item in level if isinstance(item, str))
        if count > MAX_VALUES:
            raise InputError(f"with any aliases expanded, the file holds more than the limit of {MAX_VALUES:,} values")
        if not (level := list(itertools.chain.from_iterable(below))):
            return document
    raise InputError(f"the values are nested deeper than the limit of {MAX_NESTING}")


def validate[M: BaseModel](model: type[M], document: Any, also: Collection[str] = ()) -> M:
    """The document as a model, or an error that names the first bad key. The caller has taken out the keys `also`."""
    try:
        return model.model_validate(_respelt(document, model, ()))
    except ValidationError as failure:
        errors = failure.errors()
    error = next((e for e in errors if e["type"] == "extra_forbidden"), errors[0])  # a misspelt key is also missing
    location, value = [part for part in error["loc"] if part != "[key]"], repr(error["input"])[:80]
    if error["type"] == "extra_forbidden":
        key = str(location.pop())
        known = [*_keys_at(model, location), *(() if location else also)]
        hint = "put a space after the colon" if ":" in key else suggestion(key, known)
        cause = f"unknown key {key!r:.80}; {hint if known else 'it takes no options'}"
    elif error["type"] == "literal_error" and (words := re.findall("'([^']*)'", error["ctx"]["expected"])):
        cause = f"unknown value {value}; {suggestion(error['input'], words)}"
    elif error["type"] == "missing":
        cause = "a value is missing" if isinstance(location[-1], int) else f"the key {location.pop()!r} is missing"
    elif error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    elif error["type"] == "model_type":
        cause = f"expected keys and values, such as {''.join(_keys_at(model, location)[:1])}: ..., not {value}"
    else:
        cause = f"{error['msg'].replace('Input should', 'should')}, not {value}"
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part:.80}" for part in location).lstrip(".")
    raise InputError(f"{place}: {cause}" if place else cause)


def folded(word: str) -> str:
    """
    >>> folded("Kähler moduli"), folded("Kreuzer-Skarke")
    ('kahler_moduli', 'kreuzer_skarke')
    """
    return word.lower().translate(str.maketrans("ä- ", "a__"))


def _as_in(known: Collection[str], word: Any) -> Any:
    if not isinstance(word, str) or word in known:
        return word
    return next((name for name in known if folded(name) == folded(word[:100].strip(" "))), word)


def _respelt(value: Any, model: type[BaseModel] | None, words: tuple[str, ...]) -> Any:
    """Keys and fixed words as the model spells them."""
    if not model and not words:
        return value
    if isinstance(value, list):
        return [_respelt(item, model, words) for item in value]
    if not isinstance(value, dict):
        return _as_in(words, value)
    fields = _fields(model) if model else {}
    names = [_as_in(fields or words, key) for key in value]
    return _without_repeats(
        [(name, _respelt(item, *fields.get(name, (None, ())))) for name, item in zip(names, value.values())]
    )


@cache
def _fields(model: type[BaseModel]) -> dict[str, Below]:
    def below(annotation: Any) -> Below:
        if typing.get_origin(annotation) is Literal:
            return None, tuple(word for word in typing.get_args(annotation) if isinstance(word, str))
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            return annotation, ()
        return next(filter(any, map(below, typing.get_args(annotation))), (None, ()))

    return {field.alias or name: below(field.annotation) for name, field in model.model_fields.items()}


def _keys_at(model: type[BaseModel], location: list[Any]) -> list[str]:
    for part in location:
        model = _fields(model).get(part, (None,))[0] or model
    return list(_fields(model))


def flattened(document: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """
    >>> flattened({"kahler": {"grid": 5}, "stages": {"topology": {}}})
    {'kahler.grid': 5, 'stages.topology': {}}
    """
    flat: dict[str, Any] = {}
    for key, value in document.items():
        flat |= flattened(value, f"{prefix}{key}.") if value and isinstance(value, Mapping) else {prefix + key: value}
    return flat


def leaves(document: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Every plain value, with the nearest key above it.

    >>> list(leaves({"fits": [{"device": "cuda"}], "files": ["a", "b"]}))
    [('device', 'cuda'), ('files', 'a'), ('files', 'b')]
    """
    if isinstance(document, Mapping | list):
        for name, value in document.items() if isinstance(document, Mapping) else ((key, item) for item in document):
            yield from leaves(value, name)
    else:
        yield key, document
