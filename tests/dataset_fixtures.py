"""Fixtures for the tests of `io.readers` and `datasets`, imported by their conftest.py."""

import anndata
import pandas as pd
import pytest
from anndata import AnnData

from multiome_bench.datasets.dataset import load_dataset
from multiome_bench.datasets.options import LoadOptions
from multiome_bench.io.readers.samplesheet import Sample

__all__ = ["adata_pair", "assert_matches_reference", "combined_adata", "load_inputs"]


@pytest.fixture
def adata_pair(tiny):
    """RNA and ATAC as a user would have them: no coordinates, and labels only with the RNA."""

    def build_adata(assay, obs):
        var = pd.DataFrame(index=assay.features.index)
        return AnnData(assay.counts.copy(), obs=obs.copy(), var=var)

    return build_adata(tiny.rna, tiny.rna.cells), build_adata(tiny.atac, tiny.atac.cells[[]])


@pytest.fixture
def combined_adata(adata_pair):
    """Both modalities in one AnnData, with Cell Ranger's feature types."""
    feature_types = ("Gene Expression", "Peaks")
    adata = anndata.concat(adata_pair, axis=1, label="feature_types", keys=feature_types)
    adata.obs = adata_pair[0].obs
    return adata


@pytest.fixture
def load_inputs(tmp_path, tiny_files):
    """Load a one-sample dataset from paths or AnnDatas. The defaults are the simulator's files."""

    def write_if_in_memory(name, source):
        if not isinstance(source, AnnData):
            return source
        source.write_h5ad(tmp_path / f"{name}.h5ad")
        return tmp_path / f"{name}.h5ad"

    def load_inputs(rna=tiny_files / "multiome.h5mu", atac=None, options=None, **files):
        sources = {
            "genes": tiny_files / "genes.bed",
            **files,
            "rna": rna,
            "atac": rna if atac is None else atac,
        }
        paths = {name: write_if_in_memory(name, source) for name, source in sources.items()}
        return load_dataset([Sample("pilot", paths)], options or LoadOptions())

    return load_inputs


@pytest.fixture
def assert_matches_reference(load_inputs):
    """Assert that a dataset equals the one that the simulator's files give."""
    reference = load_inputs()

    def assert_matches_reference(dataset):
        for modality in ("rna", "atac"):
            actual, expected = dataset.assays[modality], reference.assays[modality]
            assert (actual.counts != expected.counts).nnz == 0
            assert (actual.counts.dtype, actual.counts.has_sorted_indices) == ("float32", True)
            for column in ("chrom", "start", "end"):
                assert list(actual.features[column]) == list(expected.features[column])
        assert list(dataset.cells["label"]) == list(reference.cells["label"])

    return assert_matches_reference
