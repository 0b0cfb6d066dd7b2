import torch
from torch.nn.functional import cross_entropy

from multiome_bench.algorithms.deep.cobolt import _MultinomialLoss


def test_multinomial_loss_and_gradients_match_torch_cross_entropy():
    torch.manual_seed(0)
    weights = torch.randn((37, 8), requires_grad=True)
    basis = torch.randn((8, 300), requires_grad=True)
    counts = torch.poisson(torch.rand(37, 300))
    counts[0] = 0
    expected = cross_entropy(weights @ basis, counts, reduction="sum")
    actual = _MultinomialLoss.apply(weights, basis, counts)

    inputs, grad_output = [weights, basis], torch.rand_like(expected)
    torch.testing.assert_close(
        (actual, *torch.autograd.grad(actual, inputs, grad_output)),
        (expected, *torch.autograd.grad(expected, inputs, grad_output)),
        rtol=1e-4,
        atol=1e-4,
    )
