import gzip

import numpy as np
import pandas as pd
import pytest

from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError
from multiome_bench.io.readers import fragments as fragments_module
from multiome_bench.io.readers.samplesheet import Sample


@pytest.fixture(scope="module")
def fragments(tiny_files):
    with gzip.open(tiny_files / "fragments.tsv.gz") as file:
        columns = ["chrom", "start", "end", "barcode", "reads"]
        return pd.read_csv(file, sep="\t", comment="#", names=columns)


def write_fragments(path, table, header=False):
    table.to_csv(path, sep="\t", header=header, index=False)
    return path


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda table: table.assign(start=table["start"] + 30_000, end=table["end"] + 30_000),
        lambda table: table[: len(table) // 5],
        lambda table: table[: len(table) * 9 // 10],
        lambda table: table.sort_values("barcode")[: len(table) * 9 // 10],
    ],
    ids=["shifted", "first_fifth", "last_peaks_missing", "last_cells_missing"],
)
def test_disagreeing_fragments_of_one_sample_are_rejected(
    fragments, adata_pair, tiny_files, tmp_path, corrupt
):
    paths = tiny_files / "fragments.tsv.gz", write_fragments(tmp_path / "b.tsv", corrupt(fragments))
    samples = [
        Sample(name, {"atac": adata_pair[1][index::2].copy(), "fragments": path})
        for index, (name, path) in enumerate(zip("ab", paths, strict=True))
    ]
    with pytest.raises(InputError, match=r"b.tsv: the fragments disagree with the matrix"):
        load_dataset(samples, LoadOptions())


@pytest.mark.parametrize("convert", [lambda data: 2 * data, np.sign], ids=["insertions", "binary"])
def test_unit_of_the_matrix_does_not_matter(
    adata_pair, load_inputs, assert_matches_reference, tiny_files, convert
):
    rna, atac = adata_pair
    atac.X.data = convert(atac.X.data)
    dataset = load_inputs(rna, atac, fragments=tiny_files / "fragments.tsv.gz")
    assert_matches_reference(dataset)
    assert "100.0% of the peak matrix's non-zero entries" in " ".join(dataset.diagnostics.notes)


def test_real_excerpt_of_fragments_is_accepted_with_its_coverage(shared):
    """The file has only the fragments near genes, and the matrix counts insertions."""
    directory = shared / "data/pbmc_fragments"
    files = {
        "atac": directory / "test_rna_atac.h5mu",
        "fragments": directory / "test_rna_atac_fragments.tsv.gz",
    }
    notes = " ".join(load_dataset([Sample("a", files)], LoadOptions()).diagnostics.notes)
    assert "75.1% of the peak matrix's non-zero entries have a fragment" in notes
    assert "Dropped 36 peaks without a count (174 in, 138 out)." in notes


def test_fragments_may_be_sorted_by_barcode_and_have_a_header_row(
    fragments, load_inputs, assert_matches_reference, tmp_path, monkeypatch
):
    monkeypatch.setattr(fragments_module, "BLOCK_BYTES", 1 << 20)
    table = fragments.sort_values("barcode")
    # The first block has only empty droplets.
    droplets = table[:40_000].assign(barcode=[f"AAAA{index // 50}-1" for index in range(40_000)])
    path = write_fragments(tmp_path / "sorted.tsv", pd.concat([droplets, table]), header=True)
    assert_matches_reference(load_inputs(fragments=path))
