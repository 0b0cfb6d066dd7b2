"""The selection of the marker genes that the report plots."""

import pandas as pd

from multiome_bench.datasets.known_markers import MAX_PLOTTED_GENES, load_known_markers


def test_labelled_data_keeps_its_labels_and_locates_the_markers(adata_pair, load_inputs, tmp_path):
    rna, atac = adata_pair
    first_gene, second_gene = rna.to_df().sum().nlargest(2).index
    path = tmp_path / "markers.csv"
    path.write_text(
        f"cell_type,gene\nT,{first_gene}\nT,absent\nB,{first_gene}\nB,{second_gene}\nNK,absent2\n"
    )
    dataset = load_inputs(rna, atac, markers=path)
    markers = dataset.known_markers
    assert markers["cell_type"].to_dict() == {first_gene: "T", second_gene: "B"}
    assert dataset.assays["rna"].features.index[markers["column"]].tolist() == list(markers.index)
    assert set(dataset.cells["label"]) == set(rna.obs["cell_type"])


def test_a_long_table_keeps_the_first_genes_of_every_type(tmp_path):
    symbols = pd.Index([f"gene{index}" for index in range(203)])
    path = tmp_path / "markers.csv"
    pd.DataFrame({"cell_type": ["T"] * 200 + ["B"] * 3, "gene": symbols}).to_csv(path, index=False)
    markers = load_known_markers(path, symbols, [])
    assert markers["column"].tolist() == [*range(MAX_PLOTTED_GENES - 3), 200, 201, 202]

    notes = []
    assert load_known_markers(path, pd.Index(["other"]), notes) is None
    assert "none of the genes of --marker_genes" in notes[0]
