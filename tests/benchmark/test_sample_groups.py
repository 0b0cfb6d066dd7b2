import pytest

from multiome_bench.errors import InputError

VALID_DESIGN = "scRNA: {cells: 100}\nsnATAC: {cells: 100}\nmultiome: {cells: 100}\n"


def get_batch_names(sampling_spec, summary):
    return {summary["units"][unit]["names"]["batch"] for unit in sampling_spec.units}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID_DESIGN + "samples: onli", "Did you mean 'only'"),
        (VALID_DESIGN + "samples: a\ngroups: {a: {site: x}}", "Unknown attribute 'site'"),
    ],
)
def test_unknown_sample_or_attribute_is_rejected(build_planned_runs, text, message):
    with pytest.raises(InputError, match=message):
        build_planned_runs(text)


@pytest.mark.parametrize(
    ("design_name", "expected_multiome_batches", "expected_scrna_batches"),
    [
        # Either site could be site 1, and the one with the larger sample is selected.
        ("technical_batch", {"xs4d1"}, {"xs1d1"}),
        ("biological_batch", {"xs1d2"}, {"xs1d1"}),
        ("complex_batch_1", {"xs1d2", "xs1d3"}, {"xs1d1"}),
    ],
)
def test_roles_are_assigned_by_site_and_donor(
    build_planned_runs,
    build_summary,
    design_directory,
    marrow_batch_sizes,
    design_name,
    expected_multiome_batches,
    expected_scrna_batches,
):
    batch_sizes = {f"x{batch}": size for batch, size in marrow_batch_sizes.items()}
    summary = build_summary(batch_sizes, lambda batch: {"site": batch[1:3], "donor": batch[3:]})
    runs = build_planned_runs(design_directory / f"{design_name}.yaml", summary=summary)
    sampling = runs[0].draw.spec.sampling
    assert get_batch_names(sampling["multiome"], summary) == expected_multiome_batches
    assert get_batch_names(sampling["scRNA"], summary) == expected_scrna_batches


def test_groups_option_assigns_and_pools_batches(
    build_planned_runs, build_summary, design_directory, marrow_batch_sizes
):
    design_path = design_directory / "technical_batch.yaml"
    summary = build_summary(marrow_batch_sizes)
    runs = build_planned_runs(design_path, summary=summary, groups=["s1d1=s1d2+s1d3", "s2d1=s4d1"])
    sampling = runs[0].draw.spec.sampling
    assert get_batch_names(sampling["multiome"], summary) == {"s1d2", "s1d3"}
    assert get_batch_names(sampling["snATAC"], summary) == {"s4d1"}
    with pytest.raises(InputError, match="needs a batch for each"):
        build_planned_runs(design_path)
    with pytest.raises(InputError, match="Did you mean 's2d1'"):
        build_planned_runs(design_path, summary=summary, groups=["s2d11=s4d1"])
