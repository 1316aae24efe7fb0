from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils import _pytree as pytree

from espnet2_realtse.errors import InputError
from espnet2_realtse.inference.stream import Windows
from tests.inference.tiny import ENROLLMENT, MIXTURE, OFFLINE, ONLINE, Gain, extractor, tiny_model
from tests.signals import agreement_db, voice

CUTS = st.lists(st.integers(0, 5000), max_size=6).map(sorted)


def streamed(stream, pieces):
    return np.concatenate([*map(stream.push, pieces), stream.flush()])


@pytest.fixture(scope="module", params=ONLINE)
def extract(request):
    return extractor(tiny_model(request.param))


@given(cuts=CUTS, length=st.integers(1, 5000), rate=st.sampled_from([16000, 16000, 22050]))
def test_pieces_of_any_size_give_the_whole_files_output(extract, cuts, length, rate):
    mixture, heard = MIXTURE[2000 : 2000 + length], extract.enroll(ENROLLMENT)
    speech = streamed(extract.stream(heard, rate), np.split(mixture, cuts))
    assert agreement_db(extract(mixture, heard, rate), speech) > 80


def test_output_is_never_later_than_the_declared_latency(extract):
    stream = extract.stream(ENROLLMENT)
    lags = np.cumsum([1 - len(stream.push(MIXTURE[n : n + 1])) for n in range(3000)])
    assert lags.max() + 1 == round(extract.latency * 16000)


def test_streams_of_one_model_do_not_disturb_each_other(extract):
    cases = [(MIXTURE, ENROLLMENT), (voice(1, pitch=300), voice(1, pitch=90))]
    with ThreadPoolExecutor(2) as pool:
        live = list(pool.map(lambda case: streamed(extract.stream(case[1]), np.split(case[0], 20)), cases))
    for case, speech in zip(cases, live, strict=True):
        assert agreement_db(extract(*case), speech) > 80


def test_state_is_bounded_and_sound_after_a_long_silence(extract):
    engine, cue = extract.engine, extract.enroll(ENROLLMENT).cue
    block = np.resize(MIXTURE, 16 * engine.block_size)
    first, state = engine.step(block, cue, engine.initial_state())
    sizes = [np.shape(leaf) for leaf in pytree.tree_leaves(state)]
    for _ in range(40):  # for SwiftNet, seventy times its memory
        _, state = engine.step(0 * block, cue, state)
    if hasattr(state, "position"):
        state = state._replace(position=state.position + 2**32)  # a year on
    later, state = engine.step(block, cue, state)
    assert [np.shape(leaf) for leaf in pytree.tree_leaves(state)] == sizes
    assert 0.3 < later.std() / first.std() < 3


def test_a_refused_piece_or_a_reused_buffer_does_no_harm():
    stream, buffer = extractor(Gain(block_size=160)).stream(ENROLLMENT), np.empty(100, np.float32)
    outputs = []
    for piece in np.split(MIXTURE, 160):
        buffer[:] = piece
        outputs.append(stream.push(buffer))
        with pytest.raises(InputError, match="NaN"):
            stream.push(np.full(3, np.nan))
    assert np.array_equal(np.concatenate([*outputs, stream.flush()]), MIXTURE / 2)
    with pytest.raises(InputError, match="has been flushed"):
        stream.push(buffer)


@pytest.mark.parametrize("kind", OFFLINE)
def test_an_offline_model_says_why_it_cannot_stream(kind):
    with pytest.raises(InputError, match="offline model needs the audio after"):
        extractor(tiny_model(kind)).stream(ENROLLMENT)


@given(cuts=CUTS, length=st.integers(1, 5000))
def test_windows_cover_the_signal_and_none_is_long_or_short(cuts, length):
    sizes = []
    windows = Windows(lambda wave: sizes.append(len(wave)) or wave, 600)
    outputs = [windows(piece, False) for piece in np.split(MIXTURE[:length], cuts)]
    assert np.allclose(np.concatenate([*outputs, windows(MIXTURE[:0], True)]), MIXTURE[:length])
    assert sizes == [length] if length <= 600 else 300 < min(sizes) <= max(sizes) <= 600


def test_windows_that_disagree_are_faded_and_their_edges_hidden():
    gains = iter([1, 2] * 9)

    def process(wave):
        return np.pad(next(gains) * wave[10:-10], 10)

    speech = Windows(process, 6000)(np.ones(30000, np.float32), True)
    assert np.abs(np.diff(speech[10:-10])).max() < 0.003
