"""Stable seeds and file names, derived from the values that they identify."""

import hashlib
import json
import re
from typing import Any


def derive_seed(*parts: Any) -> int:
    """Return a 31-bit seed that depends on `parts` alone, and so not on the order of tasks.

    `parts` are hashed as JSON, so 1, 1.0 and "1" give different seeds.
    """
    return int(_compute_digest(parts)[:8], 16) >> 1


def build_file_name(*parts: str | int) -> str:
    """Return a readable name that is safe in any shell and file system, and unique to `parts`."""
    words = (re.sub(r"[^A-Za-z0-9]+", "_", str(part)).strip("_")[:28] for part in parts)
    return "-".join([*filter(None, words), _compute_digest(parts)[:8]])


def sanitize_file_name(text: str) -> str:
    """Return `text` if it is safe as a file name, and `build_file_name(text)` otherwise."""
    return text if re.fullmatch(r"[A-Za-z0-9]\w{0,60}", text, re.ASCII) else build_file_name(text)


def get_sweep_name(setting: str) -> str:
    """Return a setting's name without the values that a sweep appends: "a: n=5" gives "a"."""
    return re.split(r": (?=\w+=)", setting, maxsplit=1)[0]


def is_swept(setting: str) -> bool:
    """Return whether `setting` is one point of a parameter sweep."""
    return get_sweep_name(setting) != setting


def _compute_digest(parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
