"""Draw one replicate, and write each mode's inputs, labels and truth to separate directories."""

from functools import cache, partial
from pathlib import Path

import numpy as np

from multiome_bench.assay import Assay
from multiome_bench.benchmark.sampling import DrawSpec, DrawSpecRecord, draw_replicate
from multiome_bench.contract import encode_scrna_labels
from multiome_bench.io.artifacts import store
from multiome_bench.io.artifacts.scrna_labels import write_scrna_labels
from multiome_bench.io.artifacts.truth import write_truth
from multiome_bench.utils.identifiers import derive_seed
from multiome_bench.utils.typing import Array

DATASET_DIRECTORY = Path("source")


def main(
    id: str,
    n_clusters: int | None,
    spec: DrawSpecRecord,
    other_specs: dict[str, DrawSpecRecord] | None = None,
) -> None:
    """Read `source/`, and write `<id>.<mode>` in each of `inputs/`, `labels/` and `truth/`.

    `other_specs` holds the replicate's other conditions of a nested design, by the id of the draw.
    """
    get_features = cache(partial(store.read_features, DATASET_DIRECTORY))
    dataset_cells = store.read_cells(DATASET_DIRECTORY)
    has_fragments = store.has_assay(DATASET_DIRECTORY, "fragments")
    writer = store.PackedAssayWriter()

    def load_assay(name: str, rows: Array) -> Assay:
        counts = store.read_counts(DATASET_DIRECTORY, name, rows)
        return Assay(counts, dataset_cells.iloc[rows], get_features(name))

    def write_draw(draw_id: str, draw_spec: DrawSpec) -> None:
        for mode, inputs in draw_replicate(
            dataset_cells, load_assay, draw_spec, has_fragments=has_fragments
        ):
            inputs_directory = Path("inputs", f"{draw_id}.{mode}")
            for name, selection in inputs.selections.items():
                # Modes share the stored counts, so their order must not reveal which cells pair.
                rng = np.random.default_rng(derive_seed(draw_spec.seed, "storage", name))
                row_ranks = rng.permutation(len(selection.assay))
                writer.write_assay(inputs_directory, name, selection, row_ranks, draw_id)
            store.write_draw_info(inputs_directory, n_clusters)
            rna_cell_ids = inputs.selections["rna"].cells.index
            labels = encode_scrna_labels(inputs.truth, rna_cell_ids)
            write_scrna_labels(Path("labels", f"{draw_id}.{mode}"), rna_cell_ids, labels)
            write_truth(Path("truth", f"{draw_id}.{mode}.csv"), inputs.truth.drop(columns="unit"))

    for draw_id, record in ({id: spec} | (other_specs or {})).items():
        write_draw(draw_id, DrawSpec.from_json(record))
