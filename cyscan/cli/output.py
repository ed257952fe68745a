"""Values and tables for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cyscan.plain import cell, json_text

MAX_CELL = 90


def show(values: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json_text(values))
        return
    cells = {
        name: cell(values, name) for name, value in values.items() if value is not None and not _is_error(values, name)
    }
    for name, text in cells.items():
        print(f"{name:{max(map(len, cells))}}  {text}")


def show_table(rows: Iterable[Mapping[str, Any]], columns: Sequence[str], errors: bool = True) -> None:
    """With `errors`, a column x_err is the error of x, and stands beside it."""

    def shown(row: Mapping[str, Any], name: str) -> str:
        text = cell(row if errors else {name: row[name]}, name)
        return text if len(text) <= MAX_CELL or name == "reason" else text[: MAX_CELL - 1] + "…"

    names = [name for name in columns if not (errors and _is_error(columns, name))]
    lines = [names, *([shown(row, name) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print("  ".join(text.ljust(width) for text, width in zip(line, widths)).rstrip())


def _is_error(names: Iterable[str], name: str) -> bool:
    return name.endswith("_err") and name.removesuffix("_err") in names
