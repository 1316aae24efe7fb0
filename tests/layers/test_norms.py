import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from espnet2_realtse.layers.norms import CumulativeNorm


def features(frames):
    return torch.randn(2, frames, 3, 4, generator=torch.Generator().manual_seed(0)) + 0.5


@pytest.mark.parametrize(("across_bins", "axes"), [(False, (1, 3)), (True, (1, 2, 3))])
def test_within_its_memory_it_is_the_cumulative_norm(across_bins, axes):
    norm, x = CumulativeNorm(4, 3, memory=9, across_bins=across_bins), features(9)
    y, _ = norm(x, norm.initial_state(2), 0)
    for frame in range(9):
        deviation, mean = torch.std_mean(x[:, : frame + 1], axes, correction=0, keepdim=True)
        torch.testing.assert_close(y[:, [frame]], (x[:, [frame]] - mean) / deviation, atol=1e-4, rtol=1e-4)


@given(cut=st.integers(1, 19))
def test_two_steps_equal_one(cut):
    norm, x = CumulativeNorm(4, 3, memory=6), features(20)
    first, sums = norm(x[:, :cut], norm.initial_state(2), 0)
    second, _ = norm(x[:, cut:], sums, cut)
    torch.testing.assert_close(torch.cat([first, second], 1), norm(x, norm.initial_state(2), 0)[0])


def test_hours_of_silence_leave_no_trace():
    norm, x = CumulativeNorm(4, 3, memory=6), features(60)
    fresh, _ = norm(x, norm.initial_state(2), 0)
    late, _ = norm(x, norm.initial_state(2), 10_000_000)
    assert late.abs().max() < 3 * fresh.abs().max()
    torch.testing.assert_close(late[:, 50:], fresh[:, 50:], atol=1e-3, rtol=1e-3)


def test_one_step_may_be_far_longer_than_its_memory():
    norm, x = CumulativeNorm(4, 3, memory=4), features(2000)
    whole, _ = norm(x, norm.initial_state(2), 0)
    recent, _ = norm(x[:, -100:], norm.initial_state(2), 0)
    torch.testing.assert_close(whole[:, -10:], recent[:, -10:])
