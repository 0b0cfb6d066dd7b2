"""Matching cells between files whose barcodes have different prefixes, suffixes or separators."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import reduce
from itertools import product
from operator import and_
from os.path import commonprefix

import numpy as np
import pandas as pd

from multiome_bench.errors import InputError
from multiome_bench.utils.typing import Array

MIN_MATCHED_FRACTION = 0.5
# Unrelated 10x samples share under a tenth of their sequences, even with 60,000 cells each.
MIN_SAMPLE_OVERLAP = 0.2
# Affixes that name different samples are overruled only by more matches than chance can give.
MIN_CONCLUSIVE_MATCH_COUNT = 20
# Row numbers remain dense after cells are filtered, unlike the integer ids of BD Rhapsody.
MIN_ROW_NUMBER_DENSITY = 0.1
MAX_LISTED_AFFIXES = 6
SEPARATOR_PATTERN = r"[\W_]+"
# A prefix, one or several nucleotide sequences, and a suffix.
BARCODE_PATTERN = r"^(.*?)([ACGTN]{8,}(?:[^A-Za-z0-9\n][ACGTN]{8,})*)(.*)$"
# Stands for the sequence in an affix template, such as "s1_<barcode>-1".
PLACEHOLDER = "<barcode>"
# Cell Ranger gives every sample the GEM well suffix -1, unless samples are aggregated.
DEFAULT_WELL_PATTERN = rf"(?<={PLACEHOLDER})[-.]1(?![^\W_])"
WELL_PATTERN = rf"{PLACEHOLDER}[-.](\d+)(?![^\W_])"
UNTRANSLATED_BARCODE_HINT = (
    "10x Multiome assigns each cell different barcodes for RNA and ATAC. If the ATAC reads were "
    "processed separately, translate their barcodes first."
)
TENX_SEQUENCE_LENGTH = 16


def match_barcodes(query: pd.Index, reference: pd.Index, description: str, hint: str = "") -> Array:
    """Find the index in `reference` of each barcode of `query`.

    Barcodes are compared unchanged, and then without their affixes and separators. The comparison
    with more matches is used. Affixes that distinguish the cells of a set denote samples, and a
    sample is matched as a whole.

    Parameters
    ----------
    query, reference
        The two sets of barcodes.
    description
        Names both sets in error messages, such as "the matrix and the labels".
    hint
        Appended to the error message if both sets have 10x barcodes, but few common sequences.

    Returns
    -------
    Shape (len(query),): indices into `reference`, with −1 for barcodes without a match.

    Raises
    ------
    InputError
        If a set has duplicates, or if fewer than half of the smaller set's barcodes match.
    """
    for barcodes in (query, reference):
        if barcodes.has_duplicates:
            raise InputError(
                f"The barcode {barcodes[barcodes.duplicated()][0]!r} is duplicated in "
                f"{description}. Make the barcodes unique, or list each sample in a separate row "
                "of a samplesheet."
            )
    max_match_count = min(len(query), len(reference))
    min_match_count = max(MIN_MATCHED_FRACTION * max_match_count, 1)
    indices = reference.get_indexer(query)
    match_count = np.sum(indices >= 0)
    if match_count >= min_match_count and (
        match_count == max_match_count or have_one_affix(query.append(reference))
    ):
        return indices

    query_parts, reference_parts = split_barcodes(query), split_barcodes(reference)
    if has_sequences(query_parts) and has_sequences(reference_parts):
        alternatives = iter([_match_samples(query_parts, reference_parts)])
    else:
        alternatives = _match_without_constant_affixes(query, reference)
    for alternative in alternatives:
        if np.sum(alternative >= 0) > np.sum(indices >= 0):
            indices = alternative
        if np.sum(indices >= 0) >= min_match_count:
            return indices
    raise InputError(
        f"There are only {np.sum(indices >= 0)} barcodes in common between {description} "
        f"({len(query)} and {len(reference)} cells), but at least {MIN_MATCHED_FRACTION:.0%} "
        f"of the smaller set must match. The first barcodes are {list(query[:3])} and "
        f"{list(reference[:3])}. {_suggest_remedy(query_parts, reference_parts, hint)}"
    )


def convert_barcode_format(
    query: pd.Index, reference: pd.Index, description: str, hint: str = ""
) -> pd.Index:
    """Rewrite all barcodes of `query` with the affixes and separators that `reference` uses.

    Parameters
    ----------
    query, reference
        The two sets of barcodes. `reference` may contain only a subset of the cells of `query`.
    description, hint
        Passed to `match_barcodes`, for its error messages.

    Returns
    -------
    The converted barcodes, in the order of `query`.
    """
    indices = match_barcodes(query, reference, description, hint)
    is_matched = indices >= 0
    converted = query.where(~is_matched, reference[indices]).to_numpy(object, copy=True)
    if not is_matched.all() and (converted != query).any():
        # The unmatched barcodes of a sample are rewritten like its first matched one.
        templates = split_barcodes(query)["template"]
        for rows in templates.groupby(templates).indices.values():
            if is_matched[rows].any():
                example_row, unmatched_rows = rows[is_matched[rows]][0], rows[~is_matched[rows]]
                converted[unmatched_rows] = _rewrite_by_example(
                    query[unmatched_rows], query[example_row], converted[example_row]
                )
    return pd.Index(converted, dtype=query.dtype)


def split_barcodes(barcodes: pd.Index) -> pd.DataFrame:
    """Return the `sequence` and the affix `template` of each barcode, indexed by row number.

    A barcode without nucleotides is its own sequence, and has the template "".
    """
    # One search of the joined text is several times faster than `str.extract`.
    text = "\n".join(barcodes.tolist())
    if text.count("\n") >= max(len(barcodes), 1):
        text = "\n".join(barcodes.str.replace("\n", " ").tolist())
    matches = re.findall(rf"{BARCODE_PATTERN}|^(.*)$", text, re.MULTILINE)[: len(barcodes)]
    prefixes, sequences, suffixes, other_names = np.array(matches, object).reshape(-1, 4).T
    templates = np.where(sequences != "", prefixes + PLACEHOLDER + suffixes, "")
    parts = pd.DataFrame({"sequence": sequences + other_names, "template": templates}, dtype=str)
    if not "".join(sequences + other_names).isalnum():
        parts["sequence"] = parts["sequence"].str.replace(SEPARATOR_PATTERN, "_", regex=True)
    return parts


def have_one_affix(barcodes: pd.Index) -> bool:
    """Return whether all `barcodes` have the same affix, faster than `split_barcodes` can tell."""
    return len(barcodes.str.strip("ACGTN").unique()) == 1


def tokenize_templates(templates: Sequence[str]) -> list[Counter[str]]:
    """Return the lower-case words and numbers of each of one set's affix templates.

    The default GEM well suffix is omitted unless other wells occur, since it names no sample.
    """
    if not {_get_well(template) for template in templates} - {None, 1}:
        templates = [re.sub(DEFAULT_WELL_PATTERN, "", template) for template in templates]
    return [
        Counter(re.findall(r"[^\W_]+", template.replace(PLACEHOLDER, " ").casefold()))
        for template in templates
    ]


def restore_repeated_barcodes(barcodes: pd.Index) -> pd.Index:
    """Remove the counters that `obs_names_make_unique` or R's `make.unique` appended."""
    lengths = barcodes.str.len()
    if barcodes.empty or lengths.min() == lengths.max():
        return barcodes
    stems = barcodes.str.replace(r"[-.]\d+$", "", regex=True)
    has_counter = (stems != barcodes) & stems.isin(barcodes)
    if not has_counter.any():
        return barcodes
    # A counter remains after the first cell with its barcode is filtered out.
    templates = split_barcodes(barcodes)["template"]
    has_counter |= (templates.isin(set(templates[has_counter]) - {""})).to_numpy()
    return barcodes.where(~has_counter, stems)


def are_row_numbers(barcodes: pd.Index) -> bool:
    """Return whether `barcodes` are a default index, which identifies no cell outside its file."""
    # `anndata.concat` may append a dataset key.
    pattern = r"^(\d+)(?:-\w+)?$"
    if barcodes.empty or not re.match(pattern, barcodes[0]):
        return False
    numbers = barcodes.str.extract(pattern, expand=False).to_numpy(float)
    return bool(MIN_ROW_NUMBER_DENSITY * numbers.max() <= len(numbers))


def has_sequences(parts: pd.DataFrame) -> bool:
    """Return whether the barcodes of a result of `split_barcodes` are nucleotide sequences."""
    # A table may have a few other rows, such as its header.
    return bool((parts["template"] != "").mean() > 0.5)


def _get_well(template: str) -> int | None:
    match = re.search(WELL_PATTERN, template)
    return int(match[1]) if match else None


def _match_samples(query: pd.DataFrame, reference: pd.DataFrame) -> Array:
    """Match the cells of samples that overlap beyond chance. Each template is one sample."""
    query_codes, query_templates = pd.factorize(query["template"])
    reference_codes, reference_templates = pd.factorize(reference["template"])
    pairs = pd.merge(
        query.assign(sample=query_codes).reset_index(names="row"),
        reference.assign(sample=reference_codes).reset_index(names="row"),
        on="sequence",
        suffixes=("_query", "_reference"),
    )
    sample_columns = ["sample_query", "sample_reference"]
    sample_pair = tuple(pairs[sample_columns].to_numpy().T)
    is_namesake, min_counts = _compare_templates(list(query_templates), list(reference_templates))
    sizes = np.minimum.outer(np.bincount(query_codes), np.bincount(reference_codes))
    min_counts = np.maximum(min_counts, MIN_SAMPLE_OVERLAP * sizes)
    pairs["is_namesake"] = is_namesake[sample_pair]
    pairs = pairs[pairs.groupby(sample_columns).transform("size") >= min_counts[sample_pair]]

    # Where samples share their sequences, their names decide, or else the cells stay unmatched.
    for side in ("query", "reference"):
        has_namesake = pairs.groupby(f"sample_{side}")["is_namesake"].transform("any")
        pairs = pairs[pairs["is_namesake"] | ~has_namesake]
    pairs["is_contested"] = _find_contested_pairs(pairs)
    pairs = pairs[pairs.groupby(sample_columns)["is_contested"].transform("mean") < 0.5]
    pairs = pairs[~_find_contested_pairs(pairs)]
    indices = np.full(len(query), -1)
    indices[pairs["row_query"]] = pairs["row_reference"]
    return indices


def _find_contested_pairs(pairs: pd.DataFrame) -> pd.Series:
    return pairs.duplicated("row_query", keep=False) | pairs.duplicated("row_reference", keep=False)


def _compare_templates(query: list[str], reference: list[str]) -> tuple[Array, Array]:
    """Compare the affixes of each sample of `query` with those of each sample of `reference`.

    Returns
    -------
    is_namesake
        Shape (len(query), len(reference)): whether both have the same sample name.
    min_counts
        The same shape: how many common sequences prove that both are one sample.
    """
    query_tokens, reference_tokens = tokenize_templates(query), tokenize_templates(reference)
    query_constants, reference_constants = (
        reduce(and_, query_tokens),
        reduce(and_, reference_tokens),
    )
    is_namesake = np.zeros((len(query), len(reference)), bool)
    min_counts = np.zeros(is_namesake.shape)
    for (i, first), (j, second) in product(enumerate(query_tokens), enumerate(reference_tokens)):
        is_namesake[i, j] = (
            first - query_constants <= second and second - reference_constants <= first
        )
        wells = _get_well(query[i]), _get_well(reference[j])
        is_nested = first <= second or second <= first
        if is_nested and (wells[0] or 1) == (wells[1] or 1):
            continue
        min_counts[i, j] = MIN_CONCLUSIVE_MATCH_COUNT
        # A sample keeps its number, except when it is pooled with others or pooled again.
        is_pooled = (len(query) > 1 or not first) and (len(reference) > 1 or not second)
        is_pooled &= is_namesake.size > 1
        has_other_well = None not in wells and wells[0] != wells[1]
        has_other_number = not is_nested and _remove_digits(first) == _remove_digits(second)
        if (has_other_well or has_other_number) and not is_pooled:
            min_counts[i, j] = np.inf
    # Numberings from 0 and from 1 agree only in part, and then name different samples.
    if not (is_namesake.any(0).all() or is_namesake.any(1).all()):
        is_namesake = np.equal.outer(np.array(query), np.array(reference))
    return is_namesake, min_counts


def _remove_digits(tokens: Counter[str]) -> list[str]:
    return sorted(re.sub(r"\d+", "", token) for token in tokens.elements())


def _match_without_constant_affixes(query: pd.Index, reference: pd.Index) -> Iterator[Array]:
    """Yield the matches for each way to remove leading and trailing words, fewest first."""
    yield reference.get_indexer(query)
    variants = product(_strip_constant_affixes(query), _strip_constant_affixes(reference))
    for (query_affixes, query_keys), (reference_affixes, reference_keys) in sorted(
        variants, key=lambda pair: pair[0][0].total() + pair[1][0].total()
    ):
        # Different words on both sides may name different plates, whose wells have the same names.
        if not (query_affixes and reference_affixes) or (
            _remove_digits(query_affixes) != _remove_digits(reference_affixes)
        ):
            yield reference_keys.get_indexer(query_keys)


def _strip_constant_affixes(barcodes: pd.Index) -> list[tuple[Counter[str], pd.Index]]:
    """Return each run of constant words at the ends of `barcodes`, with the keys that remain."""
    keys = barcodes.str.replace(SEPARATOR_PATTERN, "_", regex=True)
    if keys.empty or keys.has_duplicates:
        return []
    prefix = commonprefix(list(keys))  # noqa: RUF071
    reversed_suffix = commonprefix(list(keys.str[::-1]))  # noqa: RUF071
    starts, stops = (
        [0, *(match.end() for match in re.finditer("_", affix))]
        for affix in (prefix, reversed_suffix)
    )
    variants = []
    for start, stop in product(starts, stops):
        stripped_keys = keys.str[start : -stop or None]
        if stripped_keys[0] and stripped_keys.is_unique and not are_row_numbers(stripped_keys):
            affixes = prefix[:start] + reversed_suffix[:stop][::-1]
            variants.append((tokenize_templates([affixes])[0], stripped_keys))
    return variants


def _rewrite_by_example(barcodes: pd.Index, source: str, target: str) -> pd.Index:
    """Apply to `barcodes` the change of affixes and separators from `source` to `target`."""
    source_match, target_match = (re.match(BARCODE_PATTERN, name) for name in (source, target))
    word_pattern = r"([ACGTN]{8,})" if source_match and target_match else r"([^\W_]+)"
    # Words have odd indices, and the text between them has even ones.
    source_parts, target_parts = re.split(word_pattern, source), re.split(word_pattern, target)
    source_start, target_start, word_count = SequenceMatcher(
        None, source_parts[1::2], target_parts[1::2], autojunk=False
    ).find_longest_match()
    pattern_parts = list(map(re.escape, source_parts))
    replacement_parts = [part.replace("\\", r"\\") for part in target_parts]
    for index in range(word_count):
        pattern_parts[2 * (source_start + index) + 1] = word_pattern
        replacement_parts[2 * (target_start + index) + 1] = rf"\g<{index + 1}>"
    pattern = re.compile(f"^{''.join(pattern_parts)}$")
    return barcodes.str.replace(pattern, "".join(replacement_parts), regex=True)


def _suggest_remedy(query: pd.DataFrame, reference: pd.DataFrame, hint: str) -> str:
    """Return the advice that fits two results of `split_barcodes` with too few matches."""
    sequences = [set(parts["sequence"]) for parts in (query, reference)]
    if len(sequences[0] & sequences[1]) >= max(MIN_MATCHED_FRACTION * min(map(len, sequences)), 1):
        templates = " and ".join(
            str(list(parts["template"].unique()[:MAX_LISTED_AFFIXES]))
            for parts in (query, reference)
        )
        return (
            f"The sequences match, but the affixes {templates} name different samples, or do not "
            "determine the sample. Give each sample the same affix in both."
        )
    are_tenx = all(
        has_sequences(parts) and (parts["sequence"].str.len() == TENX_SEQUENCE_LENGTH).any()
        for parts in (query, reference)
    )
    return f"Check that both are from the same sample. {hint if are_tenx else ''}".rstrip()
