import pytest
import torch
from torch import nn

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.precision import computing
from espnet2_realtse.layers.products import Linear, grouped_linear, grouped_product
from tests.signals import agreement_db


def results_and_gradients(function, inputs):
    results = function()
    weights = torch.Generator().manual_seed(1)
    loss = sum((result * torch.randn(result.shape, generator=weights)).sum() for result in results)
    return [*results, *torch.autograd.grad(1e-6 * loss, inputs)]


def assert_agree(plain, tuned, inputs):
    for pair in zip(results_and_gradients(plain, inputs), results_and_gradients(tuned, inputs), strict=True):
        assert agreement_db(*pair) > 55


@pytest.mark.parametrize(("inputs", "units", "sequences"), [(32, 16, 7), (32, 16, 1100), (128, 128, 50)])
@pytest.mark.parametrize(("layers", "bidirectional", "steps"), [(1, False, 1), (1, False, 40), (2, True, 13)])
def test_the_lstm_and_its_gradients_equal_torchs(layers, bidirectional, steps, inputs, units, sequences):
    torch.manual_seed(0)
    module = nn.LSTM(inputs, units, layers, bidirectional=bidirectional)
    x = torch.randn(steps, sequences, inputs, requires_grad=True)
    state = tuple(
        torch.randn(len(module.all_weights), sequences, units, requires_grad=True) for _ in range(2)
    )

    def flat(y, state):
        return y, *state

    assert_agree(
        lambda: flat(*module(x, state)),
        lambda: flat(*kernels.training.lstm(module, x, state)),
        [x, *state, *module.parameters()],
    )


def test_the_linear_layer_follows_its_weights_through_training():
    torch.manual_seed(0)
    module, x = nn.Linear(32, 48), torch.randn(3, 5, 32, requires_grad=True)
    for _ in range(2):
        tuned = lambda: [kernels.training.linear(x, module.weight, module.bias)]  # noqa: E731
        assert_agree(lambda: [module(x)], tuned, [x, *module.parameters()])
        module(x).square().sum().backward()
        torch.optim.Adam(module.parameters(), lr=0.1, fused=True).step()


@pytest.mark.parametrize(("inputs", "outputs"), [(32, 96), (80, 64)])
def test_grouped_products_and_their_gradients_equal_torchs(inputs, outputs):
    torch.manual_seed(0)
    shapes = (3, 1100, inputs), (3, outputs, inputs), (3, outputs), (3, inputs, outputs)
    x, weight, bias, other = tensors = [torch.randn(shape, requires_grad=True) for shape in shapes]

    def both():
        return grouped_linear(x, weight, bias), grouped_product(x, other)

    assert_agree(both, computing("int16", "cpu")(both), tensors)


def test_what_a_linear_layer_is_added_to_gets_its_gradient():
    torch.manual_seed(0)
    module, x = Linear(64, 64), torch.randn(3, 5, 64, requires_grad=True)

    def residual():
        return [module(x.transpose(0, 1), onto=x.transpose(0, 1))]

    assert_agree(residual, computing("int16", "cpu")(residual), [x, *module.parameters()])
