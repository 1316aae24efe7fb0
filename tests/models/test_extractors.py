"""What every extractor promises, with every cue."""

import copy
import functools

import pytest
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.precision import computing
from espnet2_realtse.models import build_extractor
from tests.signals import agreement_db, voice

SIZES = {
    "swiftnet": (
        "swiftnet",
        {"window": 64, "hop": 32, "channels": 8, "hidden": 8, "passes": 2, "sru_layers": 1}
        | {"chunk_frames": 3, "lookahead_layers": 1, "lookahead_units": 4},
    ),
    "swiftnet_bands": (
        "swiftnet",
        {"window": 64, "hop": 32, "channels": 8, "hidden": 8, "passes": 2, "sru_layers": 1, "unfold": 2}
        | {"chunk_frames": 3, "lookahead_layers": 1, "lookahead_units": 4, "compression": 0.3}
        | {"bands": [[4, 500], [2, 1000]], "norm_across_bins": True}
        | {"full_band_units": 8, "harmonic_units": 4},
    ),
    "masking_usef": (
        "usef_tfgridnet",
        {"window": 128, "hop": 64, "channels": 4, "units": 4, "blocks": 1, "masking": True},
    ),
    "usef": ("usef_tfgridnet", {"window": 128, "hop": 64, "channels": 4, "units": 4, "blocks": 1}),
    "bsrnn": ("bsrnn", {"channels": 8, "blocks": 2, "bands": [[3, 500], [1, 2000]]}),
    "causal_bsrnn": (
        "bsrnn",
        {"window": 128, "hop": 32, "channels": 8, "blocks": 2, "bands": [[3, 500], [1, 2000]]}
        | {"causal": True, "block_frames": 3, "magnitude_plane": True},
    ),
}
NO_CUE = {"embedding": None, "tfmap": None, "context": None, "cross_attention": None}
ENCODER = {"encoder": {"architecture": "small", "width": 8, "layers": 1, "embedding_size": 6}}
CUES = {
    "embedding": {"embedding": True},
    "tfmap_context": {"tfmap": True, "context": True},
    "cross_attention": {"cross_attention": {"query_size": 8, "other_speeds": [0.9, 1.05]}},
    "all": {"embedding": True, "tfmap": True, "context": True, "cross_attention": {"query_size": 8}},
}
ONLINE = ["swiftnet", "swiftnet_bands", "causal_bsrnn"]

every_cue = pytest.mark.parametrize("cues", CUES)
every_extractor = pytest.mark.parametrize("kind", SIZES)
online_extractors = pytest.mark.parametrize("kind", ONLINE)


@functools.cache
def tiny(kind, cues, **changes):
    """Fresh norms hide leaks by cancelling each other, so every weight is disturbed."""
    name, sizes = SIZES[kind]
    torch.manual_seed(0)
    model = build_extractor(name, sizes | changes | {"conditioner": NO_CUE | ENCODER | CUES[cues]}, "test")
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model.eval()


def waves(samples, *pitches):
    return torch.stack(
        [torch.from_numpy(voice(0.4, pitch, seed=pitch)[-samples - 3000 :][:samples]) for pitch in pitches]
    )


def enroll(model, *pitches):
    return model.enroll(waves(1500, *pitches), torch.full((len(pitches),), 1500))


def stream(model, mixture, cue, blocks):
    state, pieces, size = model.initial_state(len(mixture)), [], blocks * model.block_size
    whole = mixture.shape[1] // size * size
    for start in range(0, whole, size):
        piece, state = model.step(mixture[:, start : start + size], cue, state)
        pieces.append(piece)
    return torch.cat([*pieces, model.finish(mixture[:, whole:], cue, state)], dim=1)[:, model.delay :]


@every_extractor
@every_cue
@torch.no_grad()
def test_an_item_depends_on_its_enrollment_but_not_on_its_batch_or_padding(kind, cues):
    model, mixture = tiny(kind, cues), waves(1001, 100, 150)
    short, long = waves(1111, 210), waves(2000, 130)
    alone = model(mixture[:1], model.enroll(short, torch.tensor([1111])))
    batch = torch.cat([F.pad(short, (0, 889), value=0.7), long])
    together = model(mixture, model.enroll(batch, torch.tensor([1111, 2000])))
    assert together.shape == mixture.shape
    assert agreement_db(alone, together[:1]) > 80
    assert agreement_db(alone, model(mixture[:1], model.enroll(long, torch.tensor([2000])))) < 70


@every_extractor
@every_cue
@torch.no_grad()
def test_silence_gives_silence_and_the_shortest_inputs_work(kind, cues):
    model = tiny(kind, cues)
    cue = enroll(model, 120)
    assert model(torch.zeros(1, 700), cue).abs().max() < 1e-6
    for samples in (0, 1, 33):
        estimate = model(waves(samples, 100), cue)
        assert estimate.shape == (1, samples)
        assert estimate.isfinite().all()
    for enrollment in (torch.zeros(1, 900), waves(1, 100)):
        assert (
            model(waves(300, 100), model.enroll(enrollment, torch.tensor(enrollment.shape[1:])))
            .isfinite()
            .all()
        )


@online_extractors
@every_cue
@pytest.mark.parametrize(("samples", "blocks"), [(50, 1), (480, 1), (777, 2)])
@torch.no_grad()
def test_blocks_equal_the_whole(kind, cues, samples, blocks):
    model, mixture = tiny(kind, cues), waves(samples, 100, 170)
    cue = enroll(model, 120, 200)
    assert agreement_db(model(mixture, cue), stream(model, mixture, cue, blocks)) > 80


@online_extractors
@every_cue
@torch.no_grad()
def test_no_output_depends_on_input_beyond_the_latency(kind, cues):
    model = tiny(kind, cues)
    size = model.block_size
    # Each item of the batch is disturbed from another phase of the first blocks on; the last is left alone.
    starts = torch.tensor([*range(size, 3 * size, 5), 2 * size - 1, 2 * size, 5 * size])
    mixture = waves(5 * size, 100) + torch.randn(1, 5 * size) * (torch.arange(5 * size) >= starts[:, None])
    cue = {name: part.expand(len(starts), *part.shape[1:]) for name, part in enroll(model, 120).items()}
    *estimates, undisturbed = model(mixture, cue)
    for start, estimate in zip(starts, estimates, strict=False):
        changed = (estimate - undisturbed).abs() > 1e-4 * undisturbed.abs().max()
        first = changed.nonzero()[0]
        assert first >= start // size * size - model.delay > start - model.latency


@online_extractors
@torch.no_grad()
def test_a_step_mutates_nothing_and_its_state_keeps_its_form(kind):
    model, block = tiny(kind, "all"), waves(96, 100)
    cue = enroll(model, 120)
    _, state = model.step(block, cue, model.initial_state(1))
    inputs = block, cue, state, model.state_dict()
    before = copy.deepcopy(inputs)
    _, new_state = model.step(block, cue, state)
    torch.testing.assert_close(inputs, before, rtol=0, atol=0)
    assert len(tree_leaves(new_state)) == len(tree_leaves(model.initial_state(1)))


@every_extractor
@every_cue
def test_autocast_stays_close_and_every_weight_learns(kind, cues):
    model, mixture = copy.deepcopy(tiny(kind, cues)).train(), waves(500, 100, 170)
    mixture[1] = 0
    expected = model(mixture, enroll(model, 120, 200))
    with torch.autocast("cpu", torch.bfloat16):
        estimate = model(mixture, enroll(model, 120, 200))
    assert estimate.dtype == torch.float32
    assert agreement_db(expected, estimate) > 20
    estimate.square().sum().backward()
    for name, parameter in model.named_parameters():
        assert parameter.grad is not None, name
        assert parameter.grad.isfinite().all(), name


@every_extractor
def test_checkpointing_keeps_less_and_changes_no_gradient(kind):
    gradients, kept = [], []
    for recompute in (False, True):
        model = copy.deepcopy(tiny(kind, "all", checkpoint_activations=recompute)).train()
        cue, sizes = enroll(model, 120), []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x, s=sizes: s.append(x.numel()) or x, lambda x: x
        ):
            estimate = model(waves(2000, 100), cue)
        estimate.square().sum().backward()
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in model.parameters()]))
        kept.append(sum(sizes))
    assert agreement_db(*gradients) > 80
    assert kept[1] < kept[0] / 3


@every_extractor
def test_the_dumped_config_builds_the_same_model(kind):
    model = tiny(kind, "tfmap_context")
    assert (
        build_extractor(SIZES[kind][0], model.config.model_dump(mode="json"), "test").config == model.config
    )


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        (
            "swiftnet",
            {"bands": [[8, 125], [7, 500]], "channels": 16, "hidden": 32, "passes": 2, "lookahead_units": 16}
            | {"harmonic_units": 16}
            | {"conditioner": {"embedding": None, "tfmap": True, "cross_attention": {"gated": True}}},
        ),
        ("usef_tfgridnet", {"channels": 8, "units": 16, "blocks": 2}),
        ("bsrnn", {"channels": 16, "blocks": 2, "conditioner": ENCODER}),
        ("bsrnn", {"channels": 16, "blocks": 2, "conditioner": ENCODER, "causal": True}),
    ],
)
def test_tiles_and_int16_stay_close_to_the_plain_form(name, sizes):
    torch.manual_seed(0)
    model = build_extractor(name, sizes | {"checkpoint_activations": True}, "test")
    mixture = torch.from_numpy(voice(0.9))[None]

    def run(precision):
        with computing(precision, "cpu"):
            loss = model(mixture, enroll(model, 200)).square().sum()
            with torch.no_grad():
                estimate = model(mixture, enroll(model, 200))
        return estimate, torch.cat([part.flatten() for part in torch.autograd.grad(loss, model.parameters())])

    with kernels.plain_forms():
        expected = run("float32")
    for plain, tuned in zip(expected, run("int16"), strict=True):
        assert 50 < agreement_db(plain, tuned) < 200
