"""Deciding which rows of several samples' gene tables are the same gene.

A gene table is indexed by the user's names, and has the optional columns `id` and `symbol`.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from multiome_bench.genomics.annotation import strip_gene_versions
from multiome_bench.utils.typing import Array

ENSEMBL_ID_PATTERN = r"ENS[A-Z]*\d+"
# anndata's `var_names_make_unique` appends -1, and R's `make.unique` appends .1.
UNIQUE_SUFFIX_PATTERN = r"[-.]\d+$"


def identify_genes(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Assign each row of `tables` to a gene.

    Rows of one table with the same name are one gene. Across tables, rows are matched by id.
    Genes that some table still lacks are then matched by name, and lastly by symbol.

    Returns
    -------
    One row for each row of `tables`, in order, with the columns `sample` (the index in `tables`),
    `name`, `id`, `symbol` and `gene` (an integer).
    """
    rows = pd.concat(
        [
            table.reindex(columns=["id", "symbol"])
            .astype(str)
            .assign(name=table.index.astype(str), sample=index)
            for index, table in enumerate(tables)
        ],
        ignore_index=True,
    )
    if all(table.equals(tables[0]) for table in tables[1:]):
        return rows.assign(gene=pd.factorize(rows["name"])[0])

    samples, names = rows["sample"], strip_gene_versions(rows["name"])
    ids = strip_gene_versions(rows["id"]).fillna(
        names.where(names.str.fullmatch(ENSEMBL_ID_PATTERN))
    )
    # An id that one sample gives to several names is a placeholder.
    ids = ids.where(names.groupby([samples, ids]).transform("nunique") == 1)
    symbols = rows["symbol"].fillna(names)

    # A suffix is removed only if another sample repeats the name without it: NKX2-1 is a gene.
    repeated_symbols = symbols[pd.concat([samples, symbols], axis=1).duplicated()]
    stems = names.str.replace(UNIQUE_SUFFIX_PATTERN, "", regex=True)
    has_suffix = stems.isin(repeated_symbols) & _count_samples(samples, symbols, names).lt(
        len(tables)
    )
    names = names.mask(has_suffix, stems)

    genes = pd.factorize(samples.astype(str) + "\t" + names)[0]
    genes = _join_by_key(genes, ids)
    for keys in (names, symbols):
        is_incomplete = samples.groupby(genes).transform("nunique") < len(tables)
        # One key for each gene, or a symbol that moved to another id would join two genes.
        gene_keys = keys.groupby(genes).transform("first")
        genes = _join_by_key(genes, gene_keys.where(is_incomplete))
    return rows.assign(gene=genes)


def select_symbols(genes: pd.DataFrame) -> pd.Series:
    """Return the names of `genes`, with Ensembl ids replaced by their symbols where unique."""
    names = genes.index.to_series()
    is_id = strip_gene_versions(names).str.fullmatch(ENSEMBL_ID_PATTERN)
    is_unique = ~genes["symbol"].duplicated() & ~genes["symbol"].isin(names)
    return names.mask(is_id & is_unique & genes["symbol"].notna(), genes["symbol"])


def _count_samples(samples: pd.Series, symbols: pd.Series, names: pd.Series) -> pd.Series:
    """Return, for each of `names`, the number of samples that have it as a name or a symbol."""
    sample_counts = pd.concat([samples, samples]).groupby(np.append(names, symbols)).nunique()
    return names.map(sample_counts)


def _join_by_key(genes: Array, keys: pd.Series) -> Array:
    """Renumber `genes` so that rows with the same non-missing key belong to one gene."""
    # Only several samples need it, and it takes 50 ms to import.
    from scipy.sparse.csgraph import connected_components

    key_codes = pd.factorize(keys)[0]
    has_key = key_codes >= 0
    # The graph's nodes are the genes, followed by the keys.
    edges = genes[has_key], key_codes[has_key] + genes.max() + 1
    node_count = genes.max() + key_codes.max() + 2
    graph = coo_array((np.ones(has_key.sum()), edges), (node_count, node_count))
    return connected_components(graph, directed=False)[1][genes]
