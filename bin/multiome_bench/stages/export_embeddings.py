"""Write the embeddings of some runs as tables that join to the input's cells."""

from pathlib import Path

import pandas as pd

from multiome_bench.io.artifacts.run_output import read_run_output
from multiome_bench.io.tables import write_table

TRUTH_COLUMNS = ["sample", "barcode", "data_type", "scored", "label"]


def main(runs: dict[str, str]) -> None:
    """Write `<id>.embedding.csv.gz` for each run.

    Parameters
    ----------
    runs
        The name of each run's inputs, whose ground truth is `<name>.csv`, by the id of the run.
    """
    for run_id, inputs_name in runs.items():
        output = read_run_output(run_id, inputs_name)
        cells = output.truth[TRUTH_COLUMNS].assign(cluster=output.effective_clusters)
        columns = [f"integrated_{index + 1}" for index in range(output.embedding.shape[1])]
        table = cells.join(pd.DataFrame(output.embedding, cells.index, columns))
        write_table(Path(f"{run_id}.embedding.csv.gz"), table.sort_values(TRUTH_COLUMNS[:3]))
