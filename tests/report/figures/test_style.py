import re

import numpy as np
import pytest
import vl_convert
from scipy.spatial.distance import pdist

from multiome_bench.report.embedding_summary import summarize_embedding
from multiome_bench.report.figures.embeddings import build_embedding_figures
from multiome_bench.report.figures.style import assign_type_colors

# Oklab is not the color space in which the palette is built.
RGB_TO_LMS = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]]
LMS_TO_OKLAB = [[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
JUST_NOTICEABLE_DIFFERENCE = 0.02


@pytest.mark.parametrize(("type_count", "min_differences"), [(20, 3), (40, 2)])
def test_the_colors_of_types_are_distinct(type_count, min_differences):
    colors = assign_type_colors(f"type {index}" for index in range(type_count))
    rgb = np.array([list(bytes.fromhex(color[1:])) for color in (*colors.values(), "#FFFFFF")])
    points = np.cbrt((rgb / 255) ** 2.2 @ np.transpose(RGB_TO_LMS)) @ np.transpose(LMS_TO_OKLAB)
    assert pdist(points).min() > min_differences * JUST_NOTICEABLE_DIFFERENCE


def test_a_type_has_its_color_in_figures_that_lack_other_types():
    colors = assign_type_colors(["A", "B", "C", "Unknown"])
    for names in (["A", "B", "C"], ["C", "Unknown"]):
        codes = np.arange(30) % len(names)
        points = np.random.default_rng(0).normal(size=(30, 2))
        summary = summarize_embedding(points, points, np.array(names)[codes], codes, codes * 0)
        umap, alluvial, _ = build_embedding_figures(
            [("", summary)], max_cells=30, include_cluster_figures=True, type_colors=colors
        )
        for figure, field in ((umap, "Cell type"), (alluvial, "From")):
            svg = vl_convert.vegalite_to_svg(figure.spec)
            drawn = set(re.findall(rf'[" ]{field}: (\w+)[^>]* fill="(#\w+)"', svg))
            assert drawn >= {(name, colors[name]) for name in names}
