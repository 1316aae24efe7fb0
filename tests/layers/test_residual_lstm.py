import pytest
import torch

from espnet2_realtse.layers import products
from espnet2_realtse.layers.precision import computing
from espnet2_realtse.layers.residual_lstm import ResidualLstm
from tests.forms import assert_agree, perturbed
from tests.signals import agreement_db

LAYOUTS = {
    "contiguous": lambda x: x,
    "steps first": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
    "channels first": lambda x: x.mT.contiguous().mT,
    "bfloat16": lambda x: x.bfloat16(),
}


@torch.no_grad()
def assert_kernel_equals_plain(run, x):
    """The changes that the layer makes are compared, since `x` itself would flatter the kernel."""
    before, (exact, state) = x.clone(), run(x)
    with computing("int16", "cpu"):
        reduced, reduced_state = run(x)
    assert torch.equal(x, before)
    assert not torch.equal(exact, reduced)
    assert_agree((exact - x, state), (reduced - x, reduced_state), 55)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("norm_over_steps", [False, True])
@pytest.mark.parametrize(("sequences", "steps"), [(1, 1), (2, 300), (53, 13)])
def test_both_directions(sequences, steps, norm_over_steps, layout):
    layer = perturbed(ResidualLstm(32, 48, bidirectional=True, norm_over_steps=norm_over_steps))
    x = LAYOUTS[layout](3 + torch.randn(sequences, steps, 32))
    assert_kernel_equals_plain(lambda x: (layer(x), ()), x)


def test_a_state_is_resumed_and_left_as_it_was():
    layer = perturbed(ResidualLstm(128, 256, bidirectional=False, norm_over_steps=False))
    state = tuple(torch.randn(2, 1, 50, 256))
    before = [part.clone() for part in state]
    assert_kernel_equals_plain(lambda x: layer.resume(x, state), torch.randn(50, 8, 128))
    torch.testing.assert_close(list(state), before, rtol=0, atol=0)


@pytest.mark.parametrize("threads", [2, 3])
@pytest.mark.parametrize("sequences", [5, 129])
def test_threads_share_the_sequences(threads, sequences):
    layer = perturbed(ResidualLstm(16, 16, bidirectional=True, norm_over_steps=True))
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        assert_kernel_equals_plain(lambda x: (layer(x), ()), torch.randn(sequences, 40000 // sequences, 16))
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("precision", "has_amx", "sequences", "in_int16"),
    [
        ("bfloat16", True, 64, False),
        ("bfloat16", True, 8, True),
        ("bfloat16", False, 64, True),
        ("int16", True, 64, True),
    ],
)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_large_layers_go_to_the_matrix_unit(mode, precision, has_amx, sequences, in_int16, monkeypatch):
    monkeypatch.setattr(products, "_has_amx", lambda: has_amx)
    layer = perturbed(ResidualLstm(128, 128, bidirectional=True, norm_over_steps=False))
    x = torch.randn(sequences, 12, 128)
    with mode():
        exact = layer(x) - x
        with computing(precision, "cpu"):
            decibels = agreement_db(exact, layer(x) - x)
    assert decibels > 35
    assert (decibels > 52) == in_int16
