"""Read a YAML or JSON file into a pydantic model, with errors of one line that name the key."""

import json
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from ruamel.yaml import YAML, YAMLError

from cyscan.errors import InputError, suggestion

MAX_BYTES = 20_000_000
MAX_VALUES = 5_000_000


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    def the_one_of(self, *keys: str, optional: bool = False) -> str | None:
        """Which of the keys is given; an error if several are."""
        given = [key for key in keys if getattr(self, key) is not None]
        if len(given) > 1 or not (given or optional):
            wanted, found = ([type(self).model_fields[key].alias or key for key in group] for group in (keys, given))
            raise InputError(f"give one of {', '.join(wanted)}" + f", not {' and '.join(found)}" * bool(given))
        return given[0] if given else None


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise InputError(f"expected a number, not {str(value).lower()}")
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Integer = Annotated[int, BeforeValidator(_no_boolean)]
Real = Annotated[float, BeforeValidator(_no_boolean)]
OneOrMore = BeforeValidator(_listed)
M = TypeVar("M", bound=BaseModel)


def read_document(path: Path) -> Any:
    """The plain values in a file: JSON if it is named so, otherwise YAML 1.2."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"the file is larger than the limit of {MAX_BYTES // 10**6} MB")
        if path.suffix.lower() == ".json":
            return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
        document = YAML(typ="safe", pure=True).load(path.read_bytes())
        _check_size(document)
        return document
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None
    except RecursionError:
        raise InputError("the values are nested too deeply") from None
    except (YAMLError, ValueError, TypeError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or str(error)
        hint = "; YAML is indented with spaces, not tabs" * ("'\\t'" in problem)
        raise InputError((f"line {mark.line + 1}: " if mark else "") + " ".join(problem.split()) + hint) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


def _check_size(document: Any) -> None:
    """Aliases let a short YAML file stand for an enormous value."""
    sizes: dict[int, int] = {}

    def size(value: Any) -> int:
        if not isinstance(value, dict | list):
            return 1
        if id(value) not in sizes:
            sizes[id(value)] = 1 + sum(map(size, value.values() if isinstance(value, dict) else value))
        return sizes[id(value)]

    if size(document) > MAX_VALUES:
        raise InputError(f"with its aliases expanded, the file holds more than the limit of {MAX_VALUES} values")


def validate(model: type[M], document: Any) -> M:
    """The document as a model, or an error that names the first bad key."""
    try:
        return model.model_validate(document)
    except ValidationError as failure:
        errors = failure.errors()
    error = next((e for e in errors if e["type"] == "extra_forbidden"), errors[0])  # a misspelt key is also missing
    location, value = list(error["loc"]), repr(error["input"])[:80]
    if error["type"] == "extra_forbidden":
        key = location.pop()
        known = _keys_at(model, location)
        cause = f"unknown key {key!r}; {suggestion(key, known) if known else 'it takes no options'}"
    elif error["type"] == "missing":
        cause = "a value is missing" if isinstance(location[-1], int) else f"the key {location.pop()!r} is missing"
    elif error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    elif error["type"] == "model_type":
        cause = f"expected keys and values, such as {_keys_at(model, location)[0]}: ..., not {value}"
    else:
        cause = f"{error['msg'].replace('Input should', 'should')}, not {value}"
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    raise InputError(f"{place}: {cause}" if place else cause)


def _keys_at(model: type[BaseModel], location: list[Any]) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for position, part in enumerate(location):
        if part in fields:
            return _keys_at(next(_models_in(fields[part].annotation)), location[position + 1 :])
    return list(fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)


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
