import gc

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from espnet2_realtse.layers.kernels import arrays
from espnet2_realtse.layers.precision import computing
from espnet2_realtse.layers.products import Linear, grouped_linear, run_lstm
from tests.forms import assert_agree
from tests.signals import agreement_db


@torch.no_grad()
def in_both_precisions(function, *inputs):
    with computing("int16", "cpu"):
        reduced = function(*inputs)
    return function(*inputs), reduced


@given(rows=st.integers(1, 14), inputs=st.sampled_from([16, 48, 1024]), outputs=st.sampled_from([16, 80]))
def test_linear_keeps_60_db_in_every_row_whatever_its_level(rows, inputs, outputs):
    torch.manual_seed(0)
    x = torch.randn(2, rows, inputs) * torch.logspace(-12, 12, rows)[:, None]
    exact, reduced = in_both_precisions(Linear(inputs, outputs, bias=False), x)
    for row in range(rows):
        assert 60 < agreement_db(exact[:, row], reduced[:, row]) < 100


@pytest.mark.parametrize(
    "row", [torch.ones(4096), -torch.ones(4096), torch.eye(1, 4096)[0], torch.zeros(4096)]
)
def test_the_largest_possible_sums_do_not_overflow(row):
    linear = Linear(4096, 16)
    linear.weight.data[:] = row.abs()
    assert_agree(*in_both_precisions(linear, row[None], torch.randn(1, 16)), 55)


def test_nan_reaches_its_own_row_alone():
    x = torch.randn(3, 16)
    x[1, 5] = torch.nan
    _, y = in_both_precisions(Linear(16, 16), x)
    assert y.isnan().all(1).tolist() == y.isnan().any(1).tolist() == [False, True, False]


def test_other_widths_and_no_rows_work_too():
    torch.testing.assert_close(*in_both_precisions(Linear(10, 16), torch.randn(3, 10)), rtol=0, atol=0)
    torch.testing.assert_close(*in_both_precisions(Linear(16, 16), torch.randn(0, 16)))


def test_grouped_linear():
    inputs = torch.randn(3, 7, 32), torch.randn(3, 16, 32), torch.randn(3, 16)
    assert_agree(*in_both_precisions(grouped_linear, *inputs), 60)


@pytest.mark.parametrize("sequences", [1, 50, 140])
@pytest.mark.parametrize(
    ("layers", "bidirectional", "resumed"), [(1, False, True), (2, True, False), (2, True, True)]
)
def test_lstm(layers, bidirectional, resumed, sequences):
    lstm = nn.LSTM(32, 16, layers, bidirectional=bidirectional)
    state = tuple(torch.randn(2, layers * (1 + bidirectional), sequences, 16)) if resumed else None
    assert_agree(*in_both_precisions(run_lstm, lstm, torch.randn(7, sequences, 32), state), 60)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
@pytest.mark.parametrize(("inputs", "state"), [(64, (1, 3, 16)), (16, (1, 2, 16)), (16, (1, 3, 32))])
def test_an_lstm_refuses_shapes_that_do_not_fit(mode, inputs, state):
    with mode(), computing("int16", "cpu"), pytest.raises((RuntimeError, ValueError)):
        run_lstm(nn.LSTM(16, 16), torch.randn(5, 3, inputs), tuple(torch.randn(2, *state)))


def test_an_lstm_with_saturated_gates_keeps_its_memory():
    lstm = nn.LSTM(16, 16)
    lstm.bias_ih_l0.data[:32] = torch.tensor([-1e4, 30]).repeat_interleave(16)  # admit nothing, keep all
    state = tuple(torch.randn(2, 1, 3, 16))
    assert_agree(*in_both_precisions(run_lstm, lstm, torch.randn(1000, 3, 16), state), 55)


@pytest.mark.parametrize(
    "change",
    [
        lambda linear: linear.load_state_dict(Linear(16, 16).state_dict()),
        lambda linear: linear.load_state_dict(Linear(16, 16).state_dict(), assign=True),
        lambda linear: linear.weight.data.mul_(2),
        lambda linear: linear.weight.detach()[9, 9].fill_(5),
        lambda linear: linear.double().float().bias.data.add_(1),
    ],
)
def test_rounded_weights_follow_every_kind_of_change(change):
    linear, x = Linear(16, 16), torch.randn(3, 16)
    in_both_precisions(linear, x)
    change(linear)
    assert_agree(*in_both_precisions(linear, x), 60)


def test_rounded_weights_are_freed_with_their_layer():
    gc.collect()
    before = len(arrays._derived)
    in_both_precisions(Linear(16, 16), torch.randn(3, 16))
    in_both_precisions(run_lstm, nn.LSTM(16, 16), torch.randn(3, 1, 16))
    gc.collect()
    assert len(arrays._derived) == before
