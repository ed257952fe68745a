"""JSON for other programs to read."""

import json
import math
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
