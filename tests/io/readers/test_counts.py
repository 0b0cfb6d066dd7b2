import numpy as np
import pytest
from anndata import AnnData
from scipy.sparse import csr_array

from multiome_bench.datasets.options import LoadOptions
from multiome_bench.errors import InputError
from multiome_bench.io.readers.matrices import read_modalities


def test_counts_layer_precedes_binarized_x(combined_adata, load_inputs, assert_matches_reference):
    """The layout of the bone marrow download."""
    adata = combined_adata
    adata.var["feature_types"] = adata.var["feature_types"].cat.rename_categories(["GEX", "ATAC"])
    adata.layers["counts"], adata.X = adata.X, adata.X.sign()
    dataset = load_inputs(adata)
    assert_matches_reference(dataset)
    assert "from counts" in dataset.diagnostics.notes[0]


def test_raw_counts_may_have_more_genes_than_x(adata_pair, load_inputs, assert_matches_reference):
    rna, atac = adata_pair
    rna.raw = rna.copy()
    rna = rna[:, :100].copy()
    rna.X = rna.X.log1p()
    assert_matches_reference(load_inputs(rna, atac))
    assert read_modalities(rna)["rna"].counts.shape == adata_pair[0].shape


def test_layer_is_required_for_rna_and_optional_for_atac(
    adata_pair, load_inputs, assert_matches_reference
):
    rna, atac = adata_pair
    rna.layers["cleaned"], rna.X = rna.X, rna.X * 2
    assert_matches_reference(load_inputs(rna, atac, LoadOptions(layer="cleaned")))
    with pytest.raises(InputError, match="Did you mean 'cleaned'"):
        load_inputs(rna, atac, LoadOptions(layer="clean"))


def test_normalized_values_are_never_selected(adata_pair, load_inputs, assert_matches_reference):
    rna, atac = adata_pair
    counts, rna.X = rna.X, rna.X.log1p()
    with pytest.raises(InputError, match=r"rna.h5ad: there are no raw counts in X.*--layer"):
        load_inputs(rna, atac)
    rna.layers["arbitrary_name"] = counts
    assert_matches_reference(load_inputs(rna, atac))
    with pytest.raises(InputError, match="no raw counts in X"):
        load_inputs(rna, atac, LoadOptions(layer="X"))


def normalize_totals(counts, total=1e4):
    return counts / counts.sum(1, keepdims=True).clip(1) * total


def scale_columns(values, *, center=True):
    return ((values - center * values.mean(0)) / values.std(0).clip(1e-9)).clip(max=10)


def regress_out_depth(counts):
    values = np.log1p(normalize_totals(counts))
    design = np.c_[np.ones(len(counts)), counts.sum(1)]
    return scale_columns(values - design @ np.linalg.lstsq(design, values)[0])


def remove_ambient_counts(counts):
    """Subtract 10% of each cell's counts in proportion to the mean profile, as SoupX does."""
    ambient = 0.1 * np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    return (counts - ambient).clip(0)


TRANSFORMS = {
    "log": lambda x: np.log1p(normalize_totals(x)),
    "log2": lambda x: np.log2(1 + normalize_totals(x)),
    "log_of_median": lambda x: np.log1p(normalize_totals(x, np.median(x.sum(1)))),
    "log_of_counts": np.log1p,
    "log_of_corrected": lambda x: np.log1p(normalize_totals(remove_ambient_counts(x))),
    "per_10k": normalize_totals,
    "size_factors": lambda x: normalize_totals(x, np.median(x.sum(1))),
    "tf_idf": lambda x: np.log1p(normalize_totals(x) * len(x) / x.sum(0).clip(1)),
    "scaled": lambda x: scale_columns(np.log1p(normalize_totals(x))),
    "uncentered": lambda x: scale_columns(np.log1p(normalize_totals(x)), center=False),
    "regressed": regress_out_depth,
}


@pytest.fixture(params=["simulated", "cortex", "pbmc"])
def counts(request):
    """Dense RNA counts of 300 cells."""
    if request.param == "simulated":
        return request.getfixturevalue("tiny").rna.counts[:300].toarray().astype(float)
    name = "snare_cortex" if request.param == "cortex" else "pbmc3k_rna"
    path = request.getfixturevalue("shared") / "data" / name / "rna.h5ad"
    return read_modalities(path)["rna"].counts[:300][:, -1600:].toarray().astype(float)


def build_adata(main, **layers):
    adata = AnnData(main, layers={name: csr_array(layer) for name, layer in layers.items()})
    adata.var_names = "gene" + adata.var_names
    return adata


def split_by_splicing(counts):
    parts = np.random.default_rng(0).multinomial(counts.astype(int), [0.7, 0.2, 0.1])
    return dict(zip(["spliced", "unspliced", "ambiguous"], np.moveaxis(parts, 2, 0), strict=True))


def assert_selected(source, name, expected, layer=None, modality="rna"):
    modalities = read_modalities(source, layer)
    assert modalities.layers[modality] == name
    np.testing.assert_array_equal(modalities[modality].counts[:].toarray(), expected)
    return modalities.notes


def test_source_of_x_is_selected_among_velocity_layers(counts):
    for transform in TRANSFORMS.values():
        adata = build_adata(counts, **split_by_splicing(counts))
        adata.raw = adata.copy()
        adata.X = transform(counts)
        notes = assert_selected(adata[:, ::-2].copy(), "raw", counts)
        assert "Took raw, from which X was derived" in notes[0]


@pytest.mark.parametrize("storage", ["csr", "csc", "dense"])
def test_source_of_x_is_selected_on_disk(tiny, tmp_path, storage):
    counts = tiny.rna.counts.toarray()
    adata = build_adata(TRANSFORMS["log"](counts), **split_by_splicing(counts), total=counts)
    adata.layers["total_copy"] = adata.layers["total"]
    if storage != "dense":
        adata.X = csr_array(adata.X).asformat(storage)
        adata.layers["total"] = adata.layers["total"].asformat(storage)
    adata.write_h5ad(tmp_path / "rna.h5ad")
    assert_selected(tmp_path / "rna.h5ad", "total", counts)


def test_candidates_are_listed_if_none_is_the_source_of_x(counts):
    layers = split_by_splicing(counts)
    for transform in ("log", "scaled", "regressed"):
        main = TRANSFORMS[transform](counts)
        with pytest.raises(
            InputError, match=r"spliced \(about .* unspliced .* ambiguous .*--layer"
        ):
            read_modalities(build_adata(main, **layers))
    # scVelo normalises the other two layers in place.
    with pytest.raises(InputError, match="candidates are: ambiguous"):
        read_modalities(build_adata(main, ambiguous=layers["ambiguous"]))


def test_integer_x_is_selected_unless_other_counts_claim_to_be_raw(counts):
    layers = split_by_splicing(counts)
    assert_selected(build_adata(counts, **layers, binary=np.sign(counts)), "X", counts)
    with pytest.raises(InputError, match=r"X \(about .* raw_counts \(about"):
        read_modalities(build_adata(layers["spliced"], raw_counts=counts))
    assert_selected(build_adata(np.rint(normalize_totals(counts)), umi=counts), "umi", counts)


def test_counts_layer_is_selected_unless_it_is_a_part_of_the_source_of_x(counts):
    corrected = split_by_splicing(counts)["spliced"]
    adata = build_adata(TRANSFORMS["log"](corrected), counts=counts, corrected=corrected)
    assert_selected(adata, "counts", counts)
    for part in (corrected, np.sign(counts)):
        adata = build_adata(TRANSFORMS["log"](counts), counts=part, total=counts)
        assert_selected(adata, "total", counts)


@pytest.mark.parametrize("name", ["raw_counts", "raw"])
def test_counts_precede_binarized_peaks(adata_pair, name):
    atac = adata_pair[1]
    expected = atac.X.toarray()
    binary = atac.X.sign()
    if name == "raw":
        atac.raw = atac.copy()
    else:
        atac.layers[name] = atac.X
    atac.X = binary
    assert_selected(atac, name, expected, modality="atac")
    atac.layers["binary"], atac.X = binary, csr_array(TRANSFORMS["tf_idf"](binary.toarray()))
    assert_selected(atac, name, expected, modality="atac")
    assert_selected(AnnData(binary, var=atac.var), "X", binary.toarray(), modality="atac")


def test_each_modality_of_one_matrix_is_judged_separately(combined_adata, adata_pair):
    rna, atac = (adata.X.toarray() for adata in adata_pair)
    combined_adata.layers["raw_counts"] = combined_adata.X
    combined_adata.X = csr_array(np.c_[rna, np.sign(atac)])
    assert_selected(combined_adata, "X", rna)
    assert_selected(combined_adata, "raw_counts", atac, modality="atac")


def test_layer_named_raw_is_not_hidden_by_the_raw_slot(counts):
    adata = build_adata(TRANSFORMS["log"](counts), raw=counts)
    adata.raw = adata.copy()
    assert_selected(adata, "raw", counts)


def test_fractional_counts_are_rounded_if_named(counts):
    noise = np.random.default_rng(0).uniform(0.6, 1, counts.shape)
    for corrected in (remove_ambient_counts(counts), counts * noise, counts * 0.93):
        corrected = corrected.astype(np.float32)
        adata = build_adata(TRANSFORMS["log"](corrected), counts=corrected)
        with pytest.raises(InputError, match="pass --layer counts"):
            read_modalities(adata)
        notes = assert_selected(adata, "counts", np.rint(corrected), layer="counts")
        assert notes[0].startswith("Rounded the fractional RNA counts")
        np.testing.assert_array_equal(adata.layers["counts"].toarray(), corrected)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_normalized_values_are_refused_even_if_named(counts, transform):
    values = TRANSFORMS[transform](counts)
    for columns in (slice(None), slice(None, None, 2)):
        adata = build_adata(counts[:, columns], data=values[:, columns])
        with pytest.raises(InputError, match=r"no raw counts in data.*Omit --layer.*: X"):
            read_modalities(adata, "data")


def test_modality_that_only_an_unused_raw_has_is_ignored(combined_adata, adata_pair):
    rna = adata_pair[0]
    rna.raw = AnnData(combined_adata.X.log1p(), var=combined_adata.var)
    assert list(read_modalities(rna).assays) == ["rna"]
