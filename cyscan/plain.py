"""Values as text: JSON for other programs, and table cells for people."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any


def json_text(value: Any) -> str:
    """Strict JSON, which has no NaN or infinity: they become null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(entry) for key, entry in item.items()}
        if isinstance(item, list | tuple):
            return list(map(finite, item))
        return None if isinstance(item, float) and not math.isfinite(item) else item

    try:
        return json.dumps(value, allow_nan=False)
    except ValueError:
        return json.dumps(finite(value))


def cell(row: Mapping[str, Any], name: str) -> str:
    """A value, with its error if the row has one.

    >>> cell({"sigma": 0.028123, "sigma_err": 0.00034}, "sigma")
    '0.02812 ± 0.00034'
    """
    return _estimate(row[name], row.get(f"{name}_err"))


def _estimate(value: Any, error: Any) -> str:
    if isinstance(value, list) and isinstance(error, list) and len(value) == len(error):
        return f"[{', '.join(map(_estimate, value, error))}]"
    if isinstance(value, int | float) and isinstance(error, int | float) and 0 < error < math.inf:
        digits = max(0, 1 - math.floor(math.log10(error)))
        return f"{value:.{digits}f} ± {error:.{digits}f}"
    return _text(value)


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value))
