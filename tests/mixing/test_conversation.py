import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from espnet2_realtse import spans
from espnet2_realtse.mixing.config import ConversationConfig
from espnet2_realtse.mixing.conversation import draw_conversation, plan_turns


def speakers_at_once(**settings):
    """How many of three people speak at each moment of an hour."""
    plan = plan_turns(ConversationConfig(**settings), 3, 3600, np.random.default_rng(0))
    assert [spans.total(own) for own in plan] == pytest.approx([spans.total(plan[0])] * 3, rel=0.25)
    moments = np.arange(0.05, 3600, 0.1)
    return sum(np.searchsorted(own.ravel(), moments) % 2 for own in plan)


def test_people_take_turns_with_pauses_and_overlap():
    counts = speakers_at_once()
    assert 0.05 < np.mean(counts == 0) < 0.15 < np.mean(counts > 1) < 0.25
    assert speakers_at_once(overlap_probability=0, backchannel_probability=0).max() == 1


@given(st.integers(1, 6), st.floats(0.1, 40), st.integers(0, 10**6))
def test_the_first_source_speaks_in_every_crop(count, seconds, seed):
    chunk = round(seconds * 16000)
    length, turns = draw_conversation(ConversationConfig(), count, chunk, None, np.random.default_rng(seed))
    assert length == chunk and 1 <= len(turns) <= count and turns[0]
    assert all(0 <= start <= end <= chunk for own in turns for start, end in own)


def test_the_target_is_heard_in_its_turns_only(draw):
    examples = draw(30, "conversation", chunk_seconds=8)
    for example in examples:
        assert example.simulated and len(example.mixture) == 128000
        turns = np.rint(np.array(example.drawn["sources"][0]["activity"]) * 16000).astype(int)
        inside = sum(np.sum(example.target[start:end] ** 2) for start, end in turns)
        assert inside == pytest.approx(np.sum(example.target**2), rel=0.01) and inside > 0
    assert 0.3 < np.mean([example.target != 0 for example in examples]) < 0.7
