"""The report of a complete workflow run."""

import pytest

from multiome_bench.report.leaderboard import build_leaderboard
from multiome_bench.report.scenario import list_scenarios


def test_leaderboards_use_method_clusters_and_common_clusters(first_run):
    (scenario,) = list_scenarios(first_run.results)
    ari_scores = scenario.scores.query("method == 'seurat_v4' and metric == 'ari'")
    expected_means = ari_scores.groupby("clustering")["value"].mean()
    for scores, clustering in (
        (scenario.effective_scores, "own"),
        (scenario.common_scores, "louvain"),
    ):
        leaderboard = build_leaderboard(scenario, scenario.select_overall_scores(scores))
        ari_cells = {row["method"]: row["cells"][0] for row in leaderboard["rows"]}
        assert ari_cells["seurat_v4"]["raw"] == pytest.approx(expected_means[clustering])
        assert [ari_cells[control]["scaled"] for control in ("random", "oracle")] == [0, 1]


def test_tables_have_readable_names_and_embeddings_are_not_published_by_default(first_run):
    names = {path.name for path in first_run.output_directory.glob("links/*")}
    assert names > {
        "simulated.test_design.truth.links.tsv.gz",
        "simulated.test_design.multiome_400.seurat_v3.default.unpaired.links.bedpe.gz",
    }
    assert all(name.startswith("simulated.test_design.") for name in names)
    assert (first_run.output_directory / "leaderboard.csv").exists()
    assert not (first_run.output_directory / "cell_embeddings").exists()


def test_browser_renders_every_figure_without_errors_or_requests(first_run, render_page):
    body = render_page(first_run.output_directory / "report.html")
    for phrase in (
        "Which method?",
        "Paired reference",
        "† Taken on a 2-D UMAP",
        "doi:10.1016/j.cell.2019.05.031",
    ):
        assert phrase in body
    assert len(list(first_run.output_directory.glob("figures/*.svg"))) == body.count("<figure>")
