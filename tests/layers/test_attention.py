import torch

from espnet2_realtse.layers.attention import CausalAttention


def test_a_frame_is_heard_for_exactly_the_window():
    torch.manual_seed(0)
    attention = CausalAttention(channels=4, bins=3, heads=2, query_width=2, window=4)
    x = torch.randn(1, 12, 3, 4)
    changed = x.clone()
    changed[:, 5] += torch.randn(3, 4)
    (y, state), (other, _) = (attention(part, attention.initial_state(1)) for part in (x, changed))
    assert (y != other).flatten(2).any(2)[0].nonzero().flatten().tolist() == [5, 6, 7, 8]
    assert state.keys.shape[2] == 3
