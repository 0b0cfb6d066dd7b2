import numpy as np
import pandas as pd
import pytest

from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError
from multiome_bench.genomics.assembly import check_assembly, check_shared_chromosomes
from multiome_bench.io.readers.annotation import read_annotation
from multiome_bench.io.readers.samplesheet import Sample


def shift_genes(genes, fraction, distance):
    shifts = distance * (np.random.default_rng(0).random(len(genes)) < fraction)
    return genes.assign(start=genes["start"] + shifts, end=genes["end"] + shifts)


def convert_to_tiles(peaks, totals):
    """Return all 5 kb tiles, with a background that holds a third of the counts."""
    tile_indices = peaks["start"].to_numpy() // 5000
    tables = []
    for chrom, rows in peaks.groupby("chrom").indices.items():
        tile_totals = np.bincount(tile_indices[rows], totals[rows])
        starts = 5000 * np.arange(len(tile_totals))
        columns = {"chrom": chrom, "start": starts, "end": starts + 5000, "total": tile_totals}
        tables.append(pd.DataFrame(columns))
    tiles = pd.concat(tables)
    return tiles, tiles["total"].to_numpy() + tiles["total"].mean() / 2


@pytest.mark.parametrize("convert", [lambda *peaks: peaks, convert_to_tiles])
def test_counts_decide_for_peaks_and_for_tiles(tiny, convert):
    peaks, totals = convert(tiny.atac.features, tiny.atac.counts.sum(0))
    assert "matches" in check_assembly(peaks, totals, tiny.rna.features)
    for fraction in (1, 0.86):
        with pytest.raises(InputError, match="assembly"):
            check_assembly(peaks, totals, shift_genes(tiny.rna.features, fraction, 223_456))


def test_few_peaks_or_few_genes_leave_the_assembly_undecided(tiny):
    peaks, totals, genes = tiny.atac.features, tiny.atac.counts.sum(0), tiny.rna.features
    assert "too thin" in check_assembly(peaks[:50], totals[:50], shift_genes(genes, 1, 23_456))
    assert "too thin" in check_assembly(peaks, totals, genes[::20])


@pytest.mark.parametrize("convert", [lambda *peaks: peaks, convert_to_tiles])
@pytest.mark.parametrize(("name", "assembly"), [("snare_cortex", "mm10"), ("bmmc_500", "hg38")])
def test_real_annotation_is_rejected_once_most_genes_move(shared, name, assembly, convert):
    sample = Sample(name, {"atac": shared / f"data/{name}/atac.h5ad"})
    atac = load_dataset([sample], LoadOptions()).assays["atac"]
    peaks, totals = convert(atac.features, atac.counts.sum(0))
    genes = read_annotation(shared / f"data/genes/{assembly}.bed.gz")
    assert "matches" in check_assembly(peaks, totals, genes)
    with pytest.raises(InputError, match="assembly"):
        check_assembly(peaks, totals, shift_genes(genes, 0.86, 200_000))


def test_one_shared_chromosome_is_not_a_match(tiny):
    peaks, genes = tiny.atac.features, tiny.rna.features
    renamed = genes.assign(chrom=genes["chrom"].where(genes["chrom"] == "chr4", "chrCM0001.1"))
    with pytest.raises(InputError, match=r"and 25.0% of the genes .*chrCM0001.1"):
        check_shared_chromosomes(peaks, renamed, renamed)
    note = check_shared_chromosomes(peaks[peaks["chrom"] == "chr4"], genes, genes)
    assert note.startswith("100.0% of the peaks and 25.0% of the genes")
