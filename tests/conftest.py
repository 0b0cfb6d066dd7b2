import pytest

from benchmarks import reference
from multiome_bench.simulation.counts import simulate_sample
from multiome_bench.simulation.export import export_simulation
from multiome_bench.simulation.presets import PRESETS


@pytest.fixture(scope="session")
def shared():
    """The directory of real data and reference results, which is not in the repository."""
    if not (reference.SHARED_DIRECTORY / "reference").is_dir():
        pytest.skip(f"no real data in {reference.SHARED_DIRECTORY}; set MULTIOME_BENCH_SHARED")
    return reference.SHARED_DIRECTORY


@pytest.fixture(scope="session")
def tiny():
    return simulate_sample(PRESETS["tiny"], 0)


@pytest.fixture(scope="session")
def tiny_files(tmp_path_factory):
    """A directory with the same sample's multiome.h5mu, genes.bed, fragments and genome."""
    directory = tmp_path_factory.mktemp("tiny")
    export_simulation("tiny", 0, directory, with_fragments=True)
    return directory
