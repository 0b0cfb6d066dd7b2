"""Cost of counting 31 million fragments of 2,000 cells in 108,000 peaks, against two peers."""

import subprocess
import time
from dataclasses import replace

from benchmarks.measure import (
    COMPARISON_HEADER,
    ROOT,
    TASK_PYTHON,
    WORK_DIRECTORY,
    Cost,
    format_comparison,
    measure_command,
    measure_function,
)

DIRECTORY = WORK_DIRECTORY / "fragments"
RECORDED_COSTS = {"signac": Cost(180, 2058), "snapatac2": Cost(92, 4171)}


def count_peaks(file_stem: str, n_cells: str) -> None:
    """Count the fragments of the first `n_cells` cells in one of the simulated files."""
    import pandas as pd

    from multiome_bench.genomics.activity import build_counting_regions, count_fragments
    from multiome_bench.io.readers.fragments import read_fragments

    peaks, genes, cells = pd.read_pickle(DIRECTORY / "tables.pickle")
    files = [(DIRECTORY / f"{file_stem}.tsv.gz", cells[: int(n_cells)])]
    regions = build_counting_regions(peaks, genes)
    atac = count_fragments(read_fragments(files, regions), peaks, genes)[0]
    print("total", atac.counts.sum(dtype=int))


def count_peaks_with_snapatac2() -> None:
    """Count the fragments of all cells with SnapATAC2."""
    import snapatac2 as snap

    barcodes = (DIRECTORY / "cells.txt").read_text().split()
    start_time = time.process_time()
    chromosome_sizes = {f"chr{number}": 2 * 10**8 for number in range(1, 23)}
    adata = snap.pp.import_fragments(
        DIRECTORY / "all.tsv.gz",
        chromosome_sizes,
        whitelist=barcodes,
        min_num_fragments=0,
        sorted_by_barcode=False,
        n_jobs=1,
    )
    snap.pp.make_peak_matrix(adata, peak_file=DIRECTORY / "peaks.bed", counting_strategy="fragment")
    print("cpu_seconds", time.process_time() - start_time)


def _write_simulated_files() -> None:
    import numpy as np
    import pandas as pd
    import pysam

    from multiome_bench.simulation.counts import simulate_sample
    from multiome_bench.simulation.fragments import write_fragments
    from multiome_bench.simulation.presets import PRESETS

    DIRECTORY.mkdir(parents=True, exist_ok=True)
    rna, atac, _ = simulate_sample(replace(PRESETS["tenx"], n_cells=2000), 2027)
    for file_stem, n_cells in (("all", 2000), ("tenth", 200)):
        subset = atac.take_cells(np.arange(n_cells))
        write_fragments(DIRECTORY / f"{file_stem}.tsv.gz", subset, np.random.default_rng(0))
    pysam.tabix_index(str(DIRECTORY / "all.tsv.gz"), preset="bed", force=True)
    atac.features[["chrom", "start", "end"]].to_csv(
        DIRECTORY / "peaks.bed", sep="\t", header=False, index=False
    )
    (DIRECTORY / "cells.txt").write_text("\n".join(atac.cells.index) + "\n")
    pd.to_pickle((atac.features, rna.features, atac.cells), DIRECTORY / "tables.pickle")


def _measure_peer(name: str) -> Cost | None:
    """Measure a peer. SnapATAC2 is installed on demand; a missing Signac gives None."""
    from benchmarks.peers import has_r_package

    if name == "signac":
        if not has_r_package("Signac"):
            return None
        script = ROOT / "benchmarks/originals/feature_matrix.R"
        return measure_command(["Rscript", script, DIRECTORY])
    python = WORK_DIRECTORY / "snapatac2/bin/python"
    if not python.exists():
        subprocess.run([TASK_PYTHON, "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "snapatac2"], check=True)
    return measure_function("fragments", "count_peaks_with_snapatac2", python=python)


def main(names: list[str]) -> None:
    """Measure the peers in `names`, by default both, and use recorded costs for the others."""
    if not (DIRECTORY / "tables.pickle").exists():
        _write_simulated_files()
    cost = measure_function("fragments", "count_peaks", "all", 2000)
    for file_stem in ("tenth", "all"):
        subset_cost = measure_function("fragments", "count_peaks", file_stem, 200)
        print(f"200 cells from the file {file_stem}: {subset_cost.peak_mb:,.0f} MB")
    print(COMPARISON_HEADER)
    for name, recorded_cost in RECORDED_COSTS.items():
        peer_cost = _measure_peer(name) if not names or name in names else None
        title = name if peer_cost else f"{name} (recorded)"
        print(format_comparison("fragments", cost, title, peer_cost or recorded_cost), flush=True)
