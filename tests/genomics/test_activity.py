import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from multiome_bench.assay import Assay
from multiome_bench.genomics.activity import compute_gene_activity


def test_gene_activity_includes_the_upstream_promoter_on_each_strand():
    starts = np.array([7900, 7901, 15_000, 21_999, 22_000])
    peaks = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 100})
    atac = Assay(csr_array([[1.0, 2, 4, 8, 16]]), pd.DataFrame(index=["cell"]), peaks)
    genes = pd.DataFrame({"chrom": "chr1", "start": 10_000, "end": 20_000, "strand": ["+", "-"]})
    assert compute_gene_activity(atac, genes).counts.toarray().tolist() == [[2 + 4, 4 + 8]]
