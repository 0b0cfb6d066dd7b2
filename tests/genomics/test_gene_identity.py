import pandas as pd
import pytest

from multiome_bench.genomics.gene_identity import identify_genes, select_symbols


def build_table(names, **columns):
    return pd.DataFrame({key: text.split() for key, text in columns.items()}, names.split())


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (build_table("A B", id="ENSG1.1 ENSG2.1"), build_table("B A", id="ENSG1.5 ENSG2"), "0101"),
        (build_table("ENSG1.1 ENSG2.1"), build_table("B A", id="ENSG2 ENSG1"), "0110"),
        (build_table("ENSG1 ENSG2", symbol="A B"), build_table("B A"), "0110"),
        (build_table("A B", id="ENSG1 ENSG2"), build_table("B A", id="x y"), "0110"),
        (build_table("A B", id="NA NA"), build_table("B A", id="NA NA"), "0110"),
        (build_table("A A B"), build_table("A A-1 B"), "001001"),
        (build_table("ENSG1 ENSG2", symbol="A A"), build_table("A A.1"), "0000"),
        (build_table("A A-1", id="x y"), build_table("A A-1", id="y x"), "0110"),
        (build_table("A A A-1"), build_table("A A-1"), "00101"),
    ],
    ids=[
        "swapped_symbols",
        "ids_as_names",
        "symbol_column",
        "other_id_system",
        "placeholder_ids",
        "unique_suffix",
        "unique_suffix_of_r",
        "unique_suffix_in_another_order",
        "suffix_of_a_real_gene",
    ],
)
def test_genes_match_by_id_then_name_then_symbol(first, second, expected):
    genes = pd.factorize(identify_genes([first, second])["gene"])[0]
    assert "".join(map(str, genes)) == expected


def test_only_ids_are_replaced_by_symbols_and_names_stay_unique():
    genes = build_table("ENSG1.2 ENSG2 ENSG3 B C", symbol="A A B B D")
    assert select_symbols(genes).tolist() == ["A", "ENSG2", "ENSG3", "B", "C"]
