import pandas as pd

from multiome_bench.genomics.annotation import find_mitochondrial_genes, select_loci


def test_locus_on_a_chromosome_with_peaks_is_selected():
    chroms = ["chr8_KZ208915v1_fix", "chr8", "chr17_GL000258v2_alt", "chr17", "chrY", "chrX"]
    annotation = pd.DataFrame({"chrom": chroms}, ["A", "A", "B", "B", "C", "C"])
    loci = select_loci(annotation, pd.DataFrame({"chrom": chroms[1:4]}))
    assert loci["chrom"].to_dict() == {"A": "chr8", "B": "chr17", "C": "chrY"}


def test_mitochondrial_genes_are_found_by_chromosome_name_or_symbol():
    features = pd.DataFrame(
        {"id": ["ENSG1.2", None, None, None], "symbol": [None, None, "MT-ND1", "MTOR"]},
        ["COX1", "mt-Co2", "ENSG3", "ENSG4"],
    )
    annotation = pd.DataFrame({"chrom": ["chrM", "chr1"]}, ["ENSG1", "ENSG4"])
    assert find_mitochondrial_genes(features, annotation).tolist() == [True, True, True, False]
    assert find_mitochondrial_genes(features, None).tolist() == [False, True, True, False]
