import numpy as np
import pandas as pd
import pytest

from multiome_bench.benchmark.simulated_draws import simulate_draw
from multiome_bench.errors import UnsuitableDataError
from multiome_bench.execution.embedding_tables import read_embedding


@pytest.fixture(scope="module")
def data():
    return simulate_draw("paired")[0]


@pytest.fixture
def table(data):
    values = np.random.default_rng(0).standard_normal((len(data.cells), 2)).round(4)
    return pd.DataFrame(values, data.cells.index, ["PC_1", "PC_2"])


def read_text(text, tmp_path, data):
    (tmp_path / "embedding.csv").write_text(text, encoding="utf-8")
    return read_embedding(tmp_path / "embedding.csv", data)


@pytest.mark.parametrize("name", ["cluster", "seurat_clusters", "leiden", "Clusters"])
@pytest.mark.parametrize("title", ["", "My embedding\n", "\ufeffMy embedding\nrun 2\n\n"])
@pytest.mark.parametrize("options", [{}, {"index_label": False}, {"sep": ";", "decimal": ","}])
def test_clusters_never_become_a_coordinate(tmp_path, data, table, name, title, options):
    clusters = np.arange(len(table)) % 4
    text = title + table.assign(**{name: clusters})[::-1].to_csv(**options)
    result = read_text(text, tmp_path, data)
    np.testing.assert_array_equal(result.embedding, table)
    np.testing.assert_array_equal(result.clusters, clusters.astype(str))


def test_the_header_is_optional(tmp_path, data, table):
    result = read_text(table.to_csv(header=False), tmp_path, data)
    np.testing.assert_array_equal(result.embedding, table)
    assert result.clusters is None


def test_an_embedding_may_consist_of_whole_numbers(tmp_path, data, table):
    one_hot = pd.DataFrame(np.eye(3)[np.arange(len(table)) % 3], table.index)
    np.testing.assert_array_equal(read_text(one_hot.to_csv(), tmp_path, data).embedding, one_hot)


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda table: table.assign(kmeans=np.arange(500) % 7).to_csv(), "'kmeans' .* codes"),
        (lambda table: table.assign(k=np.arange(500) % 7).to_csv(header=False), "'number 4'"),
        (lambda table: table.assign(index=range(500)).to_csv(), "'index' .* row numbers"),
        (lambda table: table.reset_index(names="cell").to_csv(), "'number 1' .* row numbers"),
        (lambda table: table.assign(sample="a").to_csv(), "'sample' .* no numbers"),
        (lambda table: table.assign(leiden=1, louvain=2).to_csv(), "several columns"),
        (lambda table: pd.concat([table, table[:1]]).to_csv(), "twice"),
        (lambda table: table[1:].to_csv(), "lacks 1 of 500"),
    ],
)
def test_an_invalid_table_is_refused_with_its_cause(tmp_path, data, table, save, message):
    with pytest.raises(UnsuitableDataError, match=message):
        read_text(save(table), tmp_path, data)
