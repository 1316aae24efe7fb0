import threading

import pytest
import torch
from torch import nn

from espnet2_realtse.layers.memory import checkpointed, feature_map, in_tiles, recycling
from espnet2_realtse.layers.precision import computing, is_reduced


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_tiles_equal_the_whole(mode, three_threads):
    x = torch.randn(2, 23, 5)
    with mode():
        assert in_tiles(lambda tile: tile.cumsum(2)[..., 1:], x, 1, 2).equal(x.cumsum(2)[..., 1:])


def test_threads_share_the_tiles_and_the_callers_settings(three_threads):
    seen, together = set(), threading.Barrier(3, timeout=30)

    def note(tile):
        together.wait()
        seen.add(
            (torch.get_num_threads(), torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), is_reduced())
        )
        return tile

    with torch.no_grad(), computing("bfloat16", "cpu"):
        in_tiles(note, torch.zeros(6), 0, 2)
    assert seen == {(1, False, True, True)}
    assert torch.get_num_threads() == 3


def test_recomputation_has_the_precision_of_the_forward_pass():
    x = torch.ones(1, requires_grad=True)
    with computing("int16", "cpu"):
        y = checkpointed(True, lambda x: (x * (3 if is_reduced() else 1)).square(), x)
    y.backward()
    assert x.grad == 18


def test_a_replayed_module_gets_its_gradients_through_nested_inputs_and_outputs():
    class Part(nn.Module):
        def __init__(self):
            super().__init__()
            self.used, self.unused, self.frozen = (nn.Parameter(torch.randn(3)) for _ in range(3))
            self.frozen.requires_grad_(False)
            self.calls = []

        def forward(self, x, cue, power):
            self.calls.append((torch.is_grad_enabled(), is_reduced()))
            y = (x * self.used + self.frozen) ** power * cue["gain"]
            return y, (x, y, None, torch.ones(1), 2 * cue["gain"])

    part, x, gain = Part(), torch.randn(3, requires_grad=True), torch.randn(3, requires_grad=True)
    gradients = []
    for recompute in (False, True):
        with computing("int16", "cpu"):
            y, (same, again, nothing, constant, _) = checkpointed(recompute, part, x, {"gain": gain}, 2)
        loss = (y * same + 3 * again + constant).sum()
        gradients.append(torch.autograd.grad(loss, (x, gain, part.used, part.unused), allow_unused=True))
        assert nothing is None
    torch.testing.assert_close(*gradients)
    assert part.calls == [(True, True), (False, True), (True, True)]


def test_a_map_is_reused_only_when_no_view_of_it_is_left():
    with recycling():
        first = torch.from_numpy(feature_map(2048, 2048).T)
        address, corner = first.data_ptr(), first[:2, :2].fill_(1)
        del first
        second = feature_map(2048, 2048)
        second.fill(2)
        assert corner.eq(1).all()
        del corner
        assert feature_map(1024, 4096).ctypes.data == address
        assert feature_map(3, 2048, 2048).shape == (3, 2048, 2048)
