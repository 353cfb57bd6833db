"""Results as values that strict JSON can hold."""

import math
from typing import Any


def as_json(value: Any) -> Any:
    """Turn any nesting of results into JSON values. A number that is not finite becomes null."""
    if hasattr(value, "as_json"):
        return value.as_json()
    # This finds NumPy's arrays and numbers without importing NumPy.
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): as_json(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
