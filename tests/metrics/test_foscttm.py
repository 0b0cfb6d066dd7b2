import numpy as np
import pytest
from scipy.spatial.distance import cdist

from multiome_bench.metrics import foscttm
from multiome_bench.scoring import ScoredCells


@pytest.fixture
def rna_and_atac():
    rng = np.random.default_rng(0)
    rna = rng.standard_normal((200, 4))
    return rna, rna + rng.standard_normal((200, 4))


def compute_foscttm(rna, atac):
    return foscttm.compute(ScoredCells(rna, np.zeros(len(rna)), halves=(rna, atac)))["foscttm"]


def test_foscttm_matches_its_definition(rna_and_atac):
    rna, atac = rna_and_atac
    rna_to_atac = cdist(rna, atac)
    closer_fractions = [
        (distances < np.diag(distances)[:, None]).sum(1) / 199
        for distances in (rna_to_atac, rna_to_atac.T)
    ]
    assert compute_foscttm(rna, atac) == pytest.approx(np.mean(closer_fractions))


def test_identical_halves_score_zero(rna_and_atac):
    rna, _ = rna_and_atac
    assert compute_foscttm(rna, rna) == pytest.approx(0)


def test_constant_embedding_scores_chance_level():
    embedding = np.zeros((200, 4))
    assert compute_foscttm(embedding, embedding) == pytest.approx(0.5)
