"""Content keys: the identity of stored things, such as questions, conditions, calls and judges.

Stored data is found again by these keys, so how one is made is a contract, pinned by a test.
"""

import hashlib
import json

KEY_VERSION = 1
_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)


def content_key(kind: str, content: object) -> str:
    """Return a hash of some content as canonical JSON. `kind` keeps different things apart."""
    canonical = _ENCODER.encode([KEY_VERSION, kind, content])
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]


def derived_seed(*parts: object) -> int:
    """Return a seed that depends on its parts alone. It fits the 31 bits that servers take."""
    return int(content_key("seed", parts)[:8], 16) >> 1
