import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.precision import computing
from espnet2_realtse.models.swiftnet import SwiftNet, SwiftNetConfig
from tests.forms import assert_agree, assert_kernels_equal_plain, perturbed
from tests.signals import voice

# Wide enough for every kernel.
SIZES = {
    "window": 32,
    "hop": 16,
    "channels": 32,
    "hidden": 32,
    "passes": 2,
    "sru_layers": 2,
    "unfold": 3,
    "chunk_frames": 3,
    "lookahead_units": 16,
    "memory_seconds": 0.1,
    "conditioner": {"embedding": None, "tfmap": {}},
}


def build(**changes):
    torch.manual_seed(0)
    model = perturbed(SwiftNet(SwiftNetConfig.parse(SIZES | changes, "test")).eval())
    return model, model.enroll(torch.from_numpy(voice(0.1))[None], torch.tensor([1600]))


def stream(model, cue, audio, blocks):
    state, pieces = model.initial_state(len(audio)), []
    for piece in audio.split(blocks * model.block_size, dim=1):
        piece, state = model.step(piece, cue, state)
        pieces.append(piece)
    return torch.cat(pieces, dim=1), state


@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize(
    "changes", [{}, {"share_weights": False, "norm_across_bins": True, "compression": 0.5}]
)
def test_kernels_equal_the_plain_form(changes, blocks):
    model, cue = build(**changes)
    audio = torch.randn(2, 6 * model.block_size)
    assert_kernels_equal_plain(lambda: stream(model, cue, audio, blocks), list(model.parameters()))


@pytest.mark.parametrize("units", [32, 10])
@torch.inference_mode()
def test_bands_and_full_band_layers_on_arrays_equal_the_plain_form(units):
    model, cue = build(window=64, hop=32, bands=[[4, 500], [4, 1000]], full_band_units=units)
    audio = torch.randn(2, 4 * model.block_size)
    with kernels.plain_forms():
        expected = stream(model, cue, audio, 4)
    with computing("int16", "cpu"):
        assert_agree(expected, stream(model, cue, audio, 1), 50)


@pytest.mark.parametrize("precision", ["float32", "int16", "bfloat16"])
@torch.inference_mode()
def test_a_step_leaves_its_state_as_it_was(precision):
    model, cue = build()
    audio = torch.randn(1, 3 * model.block_size)
    with kernels.plain_forms():
        expected = stream(model, cue, audio.repeat(1, 2), 3)[0][:, audio.shape[1] :]
    with computing(precision, "cpu"):
        _, state = stream(model, cue, audio, 1)
        before = copy.deepcopy(state)
        model.step(-audio, cue, state)
        assert_agree(before, state, 200)
        assert_agree(expected, model.step(audio, cue, state)[0], 50)


@torch.inference_mode()
def test_a_stream_may_change_its_precision():
    model, cue = build()
    audio, state, pieces = torch.randn(1, 4 * model.block_size), model.initial_state(1), []
    for block, precision in zip(audio.chunk(4, 1), ["int16", "float32", "int16", "int16"], strict=True):
        with computing(precision, "cpu"):
            piece, state = model.step(block, cue, state)
        pieces.append(piece)
    assert_agree(stream(model, cue, audio, 4)[0], torch.cat(pieces, 1), 50)


@torch.no_grad()
def test_a_stream_follows_weights_that_are_loaded_on_its_way():
    model, cue = build()
    audio = torch.randn(1, model.block_size)
    with computing("int16", "cpu"):
        _, state = stream(model, cue, audio, 1)
        reduced = perturbed(model).step(audio, cue, state)[0]
    assert_agree(model.step(audio, cue, state)[0], reduced, 50)


@pytest.mark.parametrize("threads", [1, 3])
@torch.inference_mode()
def test_tiles_on_any_number_of_threads_equal_one_piece(monkeypatch, request, threads):
    model, cue = build()
    audio = torch.randn(1, 120 * model.block_size)
    expected = stream(model, cue, audio, 120)
    monkeypatch.setattr("espnet2_realtse.models.swiftnet.model._TILE_NUMBERS", 20_000)
    request.addfinalizer(lambda before=torch.get_num_threads(): torch.set_num_threads(before))  # noqa: B008
    torch.set_num_threads(threads)
    assert_agree(expected, stream(model, cue, audio, 120), 90)


def test_training_in_tiles_gives_the_same_gradients(monkeypatch):
    model, cue = build(checkpoint_activations=True)
    audio = torch.randn(1, 6 * model.block_size)
    monkeypatch.setattr("espnet2_realtse.models.swiftnet.model._TILE_NUMBERS", 1)
    monkeypatch.setattr("espnet2_realtse.models.swiftnet.model._TRAINING_FRAMES", 9)
    # The softmax cancels the keys' bias, so its gradient is rounding alone.
    parameters = [weight for name, weight in model.named_parameters() if not name.endswith("key.bias")]
    assert_kernels_equal_plain(lambda: model.train()(audio, cue), parameters)


def test_tiles_hand_on_their_gradients_in_float32():
    model, cue = build(checkpoint_activations=True)
    with computing("int16", "cpu"):
        _, state = stream(model.train(), cue, torch.randn(1, model.block_size), 1)
    assert {part.dtype for part in state.passes[0].attention} == {torch.float32}


def test_streams_in_several_threads_share_a_model():
    model, cue = build()
    signals = torch.randn(4, 1, 20 * model.block_size)

    def run(audio):
        with torch.inference_mode(), computing("int16", "cpu"):
            return stream(model, cue, audio, 1)[0]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(run, signals))
    assert_agree([run(audio) for audio in signals], together, 200)


def test_a_pass_compiles_into_one_graph_of_plain_forms():
    model, _ = build()
    block, x = model.blocks[0], torch.randn(1, 3, 17, 32)
    compiled = torch.compile(type(block).forward, backend="eager", fullgraph=True)
    inputs = (x, block.initial_state(1), 0, x)
    assert_agree(block(*inputs), compiled(block, *inputs), 90)


def test_the_lookahead_compiles_into_one_graph_that_equals_torchs_lstm():
    lookahead = build(lookahead_layers=2)[0].lookahead
    x = torch.randn(2, 2 * lookahead.chunk_frames, 17, 32)
    compiled = torch.compile(type(lookahead).forward, backend="eager", fullgraph=True)
    results = [
        (y, torch.autograd.grad(y.sin().sum(), list(lookahead.parameters())))
        for y in (lookahead(x), compiled(lookahead, x, lookahead.lstm.all_weights))
    ]
    assert_agree(*results, 90)


@torch.inference_mode()
def test_cross_attention_rounds_each_cue_by_itself():
    model, first = build(conditioner={"embedding": None, "cross_attention": {"heads": 2, "query_size": 30}})
    second = model.enroll(torch.randn(2, 700), torch.tensor([700, 300]))
    for cue, batch in [(first, 1), (second, 2), (first, 1)]:
        audio = torch.randn(batch, 4 * model.block_size)
        with computing("int16", "cpu"):
            reduced = stream(model, cue, audio, 1)
        assert_agree(stream(model, cue, audio, 1), reduced, 50)
