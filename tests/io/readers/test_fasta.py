import numpy as np
import pytest

from multiome_bench.errors import InputError
from multiome_bench.io.readers.fasta import compute_gc_percent


def test_gc_content_equals_the_simulated_values(tiny, tiny_files):
    peaks = tiny.atac.features
    np.testing.assert_allclose(compute_gc_percent(tiny_files / "genome.fa", peaks), peaks["gc"])


def test_peak_beyond_the_end_of_its_chromosome_is_rejected(tiny, tmp_path):
    (tmp_path / "other.fa").write_text(">1\nACGT\n")
    with pytest.raises(InputError, match=r"other.fa: .*beyond the end"):
        compute_gc_percent(tmp_path / "other.fa", tiny.atac.features)
