"""Readable names for published figures and tables."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from multiome_bench.utils.identifiers import build_file_name

if TYPE_CHECKING:
    from multiome_bench.benchmark.plan_record import PlanRecord

type NameParts = tuple[str, ...]

# File systems allow 255 bytes, of which a digest, a suffix and a temporary prefix take some.
MAX_STEM_LENGTH = 180


def assign_file_stems(keys: Iterable[NameParts]) -> dict[NameParts, str]:
    """Return a stem for each key: its parts, in characters that are safe in a shell, between dots.

    Only keys whose stems would be equal, ignoring case, get a digest appended.
    """
    stems = {key: ".".join(map(_format_part, key))[:MAX_STEM_LENGTH] for key in keys}
    counts = Counter(stem.lower() for stem in stems.values())
    return {
        key: stem if counts[stem.lower()] == 1 else f"{stem}-{build_file_name(*key)[-8:]}"
        for key, stem in stems.items()
    }


def assign_table_stems(plan: PlanRecord) -> dict[str, list[str]]:
    """Return the published stems of the files of each task of `plan`, by the task's id.

    The true links are published once for each design that shares them.
    """
    # This imports the planner, which an integration's report does not need.
    from multiome_bench.benchmark.tasks import build_true_links_id

    id_by_key: dict[NameParts, str] = {}
    for run in plan["runs"]:
        draw = plan["draws"][run["draw"]]
        if draw["replicate"] == 1 and not run["skipped"]:
            scenario = draw["dataset"], draw["scenario"]
            id_by_key[*scenario, "truth"] = build_true_links_id(scenario[0], draw["paired_units"])
            entry = run["method"], run["setting"], run["mode"]
            id_by_key[*scenario, draw["condition"], *entry] = run["id"]
    stems_by_id: dict[str, list[str]] = {}
    for key, stem in assign_file_stems(id_by_key).items():
        stems_by_id.setdefault(id_by_key[key], []).append(stem)
    return stems_by_id


def _format_part(part: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]+", "_", part.replace("%", "pct")).strip("_-") or "_"
