import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import read_h5ad

from multiome_bench.io.artifacts.h5ad import read_element, write_h5ad


@pytest.mark.parametrize(
    "dtype",
    [object, "string", pd.StringDtype(na_value=np.nan), "category"],
    ids=["object", "string", "str", "category"],
)
def test_every_text_dtype_round_trips(tmp_path, dtype):
    index = pd.Index(["a", "é", "c"], dtype)
    obs = pd.DataFrame({"label": pd.Series(["T", None, "B"], index, dtype)})
    write_h5ad(tmp_path / "cells.h5ad", obs=obs, var=pd.DataFrame(), uns={"names": index})

    adata = read_h5ad(tmp_path / "cells.h5ad")
    with h5py.File(tmp_path / "cells.h5ad") as file:
        tables = [adata.obs, read_element(file["obs"])]
        assert list(read_element(file["uns/names"])) == list(adata.uns["names"]) == list(index)
    for table in tables:
        assert table["label"].dropna().to_dict() == {"a": "T", "c": "B"}
        assert list(table.index) == list(index)


def test_a_table_without_columns_round_trips(tmp_path):
    var = pd.DataFrame({"start": [1, 2]}, ["a", "b"])[[]]
    write_h5ad(tmp_path / "genes.h5ad", obs=pd.DataFrame(), var=var)
    assert list(read_h5ad(tmp_path / "genes.h5ad").var_names) == ["a", "b"]
