"""The profiles of the papers' data sets, on small files in the same formats, served locally."""

import gzip
import re
import shutil
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import h5py
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.io import mmwrite
from scipy.sparse import hstack

from multiome_bench.simulation.counts import simulate_sample
from multiome_bench.simulation.fragments import write_fragments, write_genome
from multiome_bench.simulation.presets import PRESETS

ROOT = Path(__file__).parents[2]
URL = r"https://[^']*/([^/']+)"
pytestmark = pytest.mark.xdist_group("public_data")


def write_download_files(directory, names):
    """Write a sample that passes the papers' quality control, with marker genes of its types."""
    preset = replace(
        PRESETS["tiny"], n_cells=400, n_genes=300, n_peaks=3000, umis=2500, peak_counts=9000
    )
    rna, atac, _ = simulate_sample(preset, 0)
    rng, genes = np.random.default_rng(0), rna.features.copy()
    markers = pd.concat(map(pd.read_csv, sorted(ROOT.glob("assets/markers/*.csv"))))
    markers = markers.drop_duplicates("gene")
    type_means = (
        pd.DataFrame(rna.counts.toarray()).groupby(rna.cells["cell_type"].to_numpy()).mean()
    )
    specificity, symbols = (type_means + 1) / (type_means.sum() + 5), genes.index.to_numpy().copy()
    for code, gene in zip(pd.factorize(markers["cell_type"])[0], markers["gene"], strict=True):
        symbols[column := specificity.iloc[code % 5].idxmax()] = gene
        specificity = specificity.drop(columns=column)
    # The preset lee_pbmc requires a mitochondrial gene.
    symbols[type_means[specificity.columns].sum().idxmin()] = "MT-CO1"
    ids, counts = (
        [f"ENSG{n:011d}" for n in range(len(genes))],
        hstack([rna.counts, atac.counts], "csr"),
    )

    def get_download_path(suffix):
        return directory / next(name for name in names if name.endswith(suffix))

    lines = (
        f"{gene.chrom[3:]}\tensembl\tgene\t{gene.start + 1}\t{gene.end}\t.\t{gene.strand}\t.\t"
        f'gene_id "{id}"; gene_name "{name}"; gene_biotype "protein_coding";\n'
        for gene, id, name in zip(genes.itertuples(), ids, symbols, strict=True)
    )
    get_download_path(".gtf.gz").write_bytes(
        gzip.compress(("#!genome-build GRCh38\n" + "".join(lines)).encode())
    )
    write_genome(directory / "genome", atac.features, rng)
    get_download_path(".fa.gz").write_bytes(
        gzip.compress((directory / "genome").read_bytes().replace(b">chr", b">"), 0)
    )
    write_fragments(get_download_path("fragments.tsv.gz"), atac, rng)

    modality_codes = np.repeat([0, 1], [len(genes), len(atac.features)])
    name_arrays = {
        "barcodes": rna.cells.index,
        "features/id": [*ids, *atac.features.index],
        "features/name": [*symbols, *atac.features.index],
        "features/feature_type": np.array(["Gene Expression", "Peaks"])[modality_codes],
    }
    with h5py.File(get_download_path("matrix.h5"), "w") as file:
        file["matrix/shape"] = counts.shape[::-1]
        file.update(
            {
                f"matrix/{name}": getattr(counts, name).astype(int)
                for name in ("data", "indices", "indptr")
            }
        )
        file.update(
            {f"matrix/{name}": np.array(list(values), "S") for name, values in name_arrays.items()}
        )

    obs = rna.cells.rename(columns={"site": "Site", "donor": "DonorID"})
    var = pd.DataFrame(
        {"feature_types": np.array(["GEX", "ATAC"])[modality_codes]},
        [*symbols, *atac.features.index.str.replace(":", "-")],
    )
    AnnData(counts.log1p(), obs, var, layers={"counts": counts}).write_h5ad(directory / "marrow")
    get_download_path(".h5ad.gz").write_bytes(gzip.compress((directory / "marrow").read_bytes(), 1))

    (matrix_directory := directory / "packed/filtered_gene_bc_matrices/hg19").mkdir(parents=True)
    mmwrite(matrix_directory / "matrix.mtx", rna.counts.T.astype(int))
    (matrix_directory / "barcodes.tsv").write_text("\n".join(rna.cells.index))
    pd.Series(symbols, ids).to_csv(matrix_directory / "genes.tsv", sep="\t", header=False)
    shutil.move(
        shutil.make_archive(directory / "archive", "gztar", directory / "packed"),
        get_download_path(".tar.gz"),
    )


@pytest.fixture(scope="module")
def local_config(tmp_path_factory):
    directory, config = (
        tmp_path_factory.mktemp("served"),
        (ROOT / "conf/public_data.config").read_text(),
    )
    write_download_files(directory, re.findall(URL, config))
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)
    ) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield re.sub(URL, rf"http://127.0.0.1:{server.server_port}/\1", config)
        server.shutdown()


@pytest.mark.parametrize(
    ("profile", "method", "expected_phrases"),
    [
        ("pbmc10k", "bridge", ["counted from fragments", "model-labelled", "fail --qc"]),
        ("bmmc", "bridge", ["RNA from counts, ATAC from counts", "peak matrix stands in"]),
        pytest.param(
            "bc_pbmc10k", "rna_only", ["model-labelled", "fail --qc"], marks=pytest.mark.slow
        ),
        ("bc_pbmc3k", "rna_only", ["model-labelled", "RNA only"]),
    ],
)
def test_a_profile_loads_its_downloads(checkout, local_config, profile, method, expected_phrases):
    assert "https:" not in local_config
    (checkout.directory / "conf/public_data.config").write_text(local_config)
    design = {"bc_pbmc10k": "markers", "bc_pbmc3k": "binary_rna"}.get(profile, "small.yaml")
    (checkout.directory / "small.yaml").write_text(
        "scRNA: {cells: 20%}\nsnATAC: {cells: 20%}\nmultiome: {cells: 60%, depth: 50%}\n"
        "modes: [multiome-guided]"
    )
    options = (
        "--methods",
        method,
        "--replicates",
        1,
        "--controls",
        "false",
        "--metrics",
        "ari,joint_link_f1",
    )
    results = checkout.run(
        "-profile", profile, "--design", design, *options, NXF_OFFLINE="false"
    ).results
    assert (results.scores["value"] > 0.15).all()
    lines = " ".join(results.info["sources"][0]["lines"])
    assert all(phrase in lines for phrase in expected_phrases), lines
    assert ("GC content is unknown" in lines) == (profile == "bc_pbmc10k")
