import copy
import runpy
import sys
from types import ModuleType

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.attention import CausalAttention
from espnet2_realtse.layers.bands import ToBands, ToBins
from espnet2_realtse.layers.convolution import CausalConv, Depthwise, Fold
from espnet2_realtse.layers.kernels.activations import exp, rough_sigmoid, rough_tanh, sigmoid, tanh
from espnet2_realtse.layers.kernels.compiler import kernel
from espnet2_realtse.layers.kernels.simd import load, store
from espnet2_realtse.layers.norms import CumulativeNorm, LayerNorm
from espnet2_realtse.layers.resolution import Injection
from espnet2_realtse.layers.sru import GroupedSru
from tests.forms import assert_agree, assert_kernels_equal_plain, perturbed

PIECES = st.lists(st.sampled_from([2, 3, 4, 5, 19, 36]), min_size=1, max_size=3)


def assert_equal_in_pieces(layer, call, pieces, bins, channels):
    torch.manual_seed(0)
    x = (torch.randn(2, sum(pieces), bins, channels) + 0.3).requires_grad_()

    def run():
        state, outputs = layer.initial_state(2), []
        for index, piece in enumerate(x.split(pieces, 1)):
            y, state = call(piece, state, sum(pieces[:index]))
            outputs.append(y)
        return outputs, state

    assert_kernels_equal_plain(run, [x, *layer.parameters()])


@given(pieces=PIECES, across_bins=st.booleans(), bins=st.sampled_from([1, 9]))
def test_cumulative_norm(pieces, across_bins, bins):
    norm = perturbed(CumulativeNorm(16, bins, memory=6, across_bins=across_bins))
    assert_equal_in_pieces(norm, norm, pieces, bins, 16)


@given(
    pieces=PIECES,
    stride=st.integers(1, 2),
    bias=st.booleans(),
    bins=st.sampled_from([2, 21, 22, 42]),
)
def test_depthwise_convolution(pieces, stride, bias, bins):
    norm = CumulativeNorm(16, len(range(0, bins, stride)), memory=6)
    layer = perturbed(Depthwise(norm, bins, stride=stride, bias=bias))
    assert_equal_in_pieces(layer, layer, pieces, bins, 16)


@given(pieces=PIECES, stride=st.integers(1, 2), bins=st.sampled_from([21, 22]), across_bins=st.booleans())
def test_injection(pieces, stride, bins, across_bins):
    sizes = [len(range(0, bins, own)) for own in (stride, 2, 2)]
    parts = [Depthwise(CumulativeNorm(16, size, 6, across_bins), size) for size in sizes]
    layer = perturbed(Injection(*parts, stride))

    def call(x, state, position):
        coarse = x[:, position % 2 :: 2, ::2]
        local = x if stride == 1 else coarse
        return layer(local.sin(), coarse, state, position, local)

    assert_equal_in_pieces(layer, call, pieces, bins, 16)


@given(
    pieces=PIECES, widths=st.sampled_from([(32, 2), (32, 16), (10, 2), (3, 32), (4, 16)]), bias=st.booleans()
)
def test_causal_convolution(pieces, widths, bias):
    layer = CausalConv(*widths, bins=5, kernel=3, bias=bias)
    assert_equal_in_pieces(layer, layer, pieces, 5, widths[0])


@given(width=st.sampled_from([1, 3, 4, 8, 12]), bins=st.integers(1, 9))
def test_fold(width, bins):
    layer, x, onto = Fold(16, width), torch.randn(2, 3, bins, 16), torch.randn(2, 3, bins + width - 1, 16)
    assert_agree(layer(x, onto), kernels.lowering.run(layer, x, onto), 55)


@pytest.mark.parametrize("channels", [16, 10])
@pytest.mark.parametrize("frames", [1, 7])
def test_to_bands_and_back(channels, frames):
    groups, planes = [(3, 1), (2, 4), (1, 9)], torch.randn(2, frames, 20, 4, requires_grad=True)
    there, back = ToBands(groups, 4, channels), ToBins(groups, channels, 3)
    assert_kernels_equal_plain(lambda: (there(planes), back(there(planes))), [planes])


@pytest.mark.parametrize("channels", [16, 24, 10])
def test_layer_norm(channels):
    layer, x = perturbed(LayerNorm(channels)), (torch.randn(2, 19, channels) + 3).requires_grad_()
    assert_kernels_equal_plain(lambda: layer(x.transpose(0, 1)), [x])


@given(pieces=PIECES, window=st.sampled_from([2, 4, 13, 30]), query_width=st.sampled_from([3, 8]))
def test_attention(pieces, window, query_width):
    layer = perturbed(CausalAttention(16, 5, 2, query_width, window))
    assert_equal_in_pieces(layer, lambda x, state, _: layer(x, state), pieces, 5, 16)


@given(pieces=PIECES, heads=st.sampled_from([1, 4, 8]), query_width=st.sampled_from([3, 4, 8]))
def test_attention_on_arrays(pieces, heads, query_width):
    layer = perturbed(CausalAttention(16, 5, heads, query_width, window=13))
    state = lowered = layer.initial_state(2)
    for x in torch.randn(2, sum(pieces), 5, 16).split(pieces, 1):
        (y, state), (found, lowered) = layer(x, state), kernels.lowering.run(layer, x, lowered)
        assert_agree((y, state), (found, lowered), 55)
    for shape in [(1, 2, 5, 16), (2, 2, 4, 16), (2, 2, 5, 32)]:
        with pytest.raises(ValueError, match="not fit"):
            kernels.lowering.run(layer, torch.zeros(shape), state)


@pytest.mark.parametrize(("inputs", "window"), [(32, 1), (16, 2), (16, 3), (16, 8)])
@pytest.mark.parametrize(("directions", "units"), [(2, 3), (2, 8), (2, 16), (1, 32)])
def test_sru(directions, units, inputs, window):
    torch.manual_seed(0)
    stack = perturbed(GroupedSru(2, inputs, directions, units, layers=3, window=window))
    x = torch.randn(2, 5, 6 + window, inputs, requires_grad=True)
    cells = torch.randn_like(stack.initial_state(5), requires_grad=True)
    assert_kernels_equal_plain(lambda: stack(x, cells), [x, cells, *stack.parameters()])
    if units % kernels.LANES == 0:
        assert_agree(stack(x, cells), kernels.lowering.run(stack, x, cells), 50)


@torch.no_grad()
def test_attention_may_go_on_from_one_state_twice_or_from_a_copy():
    layer, x = perturbed(CausalAttention(8, 3, 2, 2, window=6)), torch.randn(4, 1, 2, 3, 8)
    _, state = layer(x[0], layer.initial_state(1))
    copied = copy.deepcopy(state)
    _, first = layer(x[1], state)
    second, from_copy = layer(x[2], state), layer(x[2], copied)
    with kernels.plain_forms():
        assert_agree(layer(x[1], state)[1], first, 90)
        assert_agree([layer(x[2], state)] * 2, [second, from_copy], 90)


@kernel
def squash(x, y):
    for i in range(0, len(x), 8):
        store(sigmoid(load(x, i)), y, 0, i)
        store(tanh(load(x, i)), y, 1, i)
        store(exp(0 - load(x, i) * load(x, i)), y, 2, i)


def test_activations_are_exact_to_float32_and_keep_nan():
    x = torch.cat([torch.linspace(-100, 100, 8003), torch.tensor([-1e30, 1e30, -np.inf, np.inf, np.nan])])
    y = torch.empty(3, len(x))
    squash(x.numpy(), y.numpy())
    expected = torch.stack([x.sigmoid(), x.tanh(), (-x * x).exp()])
    torch.testing.assert_close(y, expected, atol=6e-7, rtol=0, equal_nan=True)


@kernel
def squash_roughly(x, y):
    for i in range(0, len(x), 8):
        store(rough_sigmoid(load(x, i)), y, 0, i)
        store(rough_tanh(load(x, i)), y, 1, i)


def test_rough_activations_keep_80_db_and_nan():
    x = torch.cat([torch.linspace(-20, 20, 8003), torch.tensor([1e-20, 1e30, -np.inf, np.inf, np.nan])])
    y = torch.empty(2, len(x))
    squash_roughly(x.numpy(), y.numpy())
    torch.testing.assert_close(y[0], x.sigmoid(), atol=4e-5, rtol=0, equal_nan=True)
    torch.testing.assert_close(y[1], x.tanh(), atol=0, rtol=7e-5, equal_nan=True)


def test_input_of_another_shape_is_refused_before_a_kernel_reads_past_its_end():
    norm = CumulativeNorm(8, 9, memory=6)
    for layer in (norm, Depthwise(norm, 9)):
        for shape in [(1, 4, 9, 16), (1, 4, 12, 8), (2, 4, 9, 8)]:
            with pytest.raises(ValueError, match="not fit"):
                layer(torch.zeros(shape), layer.initial_state(1), 0)


@torch.no_grad()
def test_an_injection_refuses_too_few_coarse_frames():
    layer = Injection(*(Depthwise(CumulativeNorm(16, bins, 6), bins) for bins in (21, 11, 11)), stride=1)
    with pytest.raises(ValueError, match="not fit"):
        layer(torch.zeros(1, 5, 21, 16), torch.zeros(1, 2, 11, 16), layer.initial_state(1), 0)


@torch.no_grad()
def test_attention_refuses_the_state_of_another_batch():
    layer = CausalAttention(8, 3, 2, 2, window=6)
    _, state = layer(torch.zeros(1, 2, 3, 8), layer.initial_state(1))
    with pytest.raises(ValueError, match="not fit"):
        layer(torch.zeros(2, 2, 3, 8), state)


def test_kernels_step_aside_from_graphs_and_other_devices():
    x, seen = torch.ones(8), []

    def ask(x):
        seen.append(kernels.fit(x))
        return x + 1

    torch.compile(ask, backend="eager", fullgraph=True)(x)
    ask(x.to("meta")), ask(x.double())
    with kernels.plain_forms():
        ask(x)
    ask(x)
    assert seen == [False, False, False, False, True]


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's cache folder")
@pytest.mark.parametrize("writable", [True, False])
def test_a_read_only_package_caches_in_the_users_folder_or_not_at_all(tmp_path, monkeypatch, writable):
    (tmp_path / "__pycache__").write_text("a file in the folder's way")
    (tmp_path / "one.py").write_text("def one():\n    return 1\n")
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ("cache" if writable else "__pycache__")))
    monkeypatch.setitem(sys.modules, "one", ModuleType("one"))
    assert kernel(runpy.run_path(str(tmp_path / "one.py"), run_name="one")["one"])() == 1
    assert len(list(tmp_path.glob("cache/**/*.nbc"))) == writable
