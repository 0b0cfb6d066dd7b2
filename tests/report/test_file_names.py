"""The names of published figures and tables."""

import re

from multiome_bench.report.file_names import assign_file_stems


def test_a_stem_is_readable_and_independent_of_other_files():
    key = "cortex", "depth", "multiome depth=50%", "seurat_v3", "multiome-split"
    expected = "cortex.depth.multiome_depth_50pct.seurat_v3.multiome-split"
    assert assign_file_stems([key])[key] == assign_file_stems([("other",), key])[key] == expected


def test_stems_are_safe_and_distinct_on_a_file_system_that_ignores_case():
    names = ["CD4+ T", "CD4 T", "cd4 t", "骨髄", "皮質", "../up", "-rf", "x" * 300, "x" * 301]
    stems = assign_file_stems((name, "umap") for name in names).values()
    assert len({stem.lower() for stem in stems}) == len(names)
    assert all(re.fullmatch(r"\w[\w.-]{0,199}", stem, re.ASCII) for stem in stems)
