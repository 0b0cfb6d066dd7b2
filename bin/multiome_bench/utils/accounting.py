"""The sentences that account for the cells and features that a filter or a join removes."""


def record_filter(notes: list[str], noun: str, count_in: int, count_out: int, reason: str) -> None:
    """Append a sentence to `notes` if `count_out` is below `count_in`.

    `noun` is a plural such as "cells", and `reason` describes the dropped ones, as in "that fail
    --qc". `validate` prints the notes, and the report shows them.
    """
    if count_out < count_in:
        totals = f"{count_in:,} in, {count_out:,} out"
        notes.append(f"Dropped {count_in - count_out:,} {noun} {reason} ({totals}).")
