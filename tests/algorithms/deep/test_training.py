import pytest
import torch

from multiome_bench.algorithms.deep.training import apply_wide_layer, configure_training


@pytest.mark.parametrize("n_cells", [0, 1, 37])
def test_wide_layer_output_and_gradients_match_torch_linear(n_cells):
    torch.manual_seed(0)
    layer = torch.nn.Linear(300, 20)
    x = torch.rand(n_cells, 300, requires_grad=True)
    actual, expected = apply_wide_layer(layer, x), layer(x)

    inputs, grad_output = [x, *layer.parameters()], torch.rand_like(expected)
    torch.testing.assert_close(
        (actual, *torch.autograd.grad(actual, inputs, grad_output)),
        (expected, *torch.autograd.grad(expected, inputs, grad_output)),
        rtol=1e-4,
        atol=1e-4,
    )


def test_optimizer_step_on_another_device_than_the_logged_one_raises():
    # Every build of torch has the device "meta".
    parameter = torch.zeros(1, device="meta", requires_grad=True)
    parameter.grad = torch.ones_like(parameter)
    optimizer = torch.optim.SGD([parameter])
    with configure_training("Test", 0), pytest.raises(RuntimeError, match="a parameter on meta"):
        optimizer.step()
    optimizer.step()
