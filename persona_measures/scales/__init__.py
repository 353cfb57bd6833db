"""What people and judges answer. Only this package knows one kind of scale from another.

Every module here is loaded, so a new scale needs only a new module.
"""

import importlib
import pkgutil

from persona_measures.scales.base import Answer, Key, Pair, Reply, Responses, Scale
from persona_measures.scales.ordinal import Anchor, check_brief_form
from persona_measures.scales.reading import Reading
from persona_measures.scales.registry import (
    every_scale,
    read_scale,
    register,
    scale_named,
    wording_of,
)

__all__ = [
    "Anchor",
    "Answer",
    "Key",
    "Pair",
    "Reading",
    "Reply",
    "Responses",
    "Scale",
    "check_brief_form",
    "every_scale",
    "read_scale",
    "register",
    "scale_named",
    "wording_of",
]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
