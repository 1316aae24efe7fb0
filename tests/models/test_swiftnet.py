import pytest
import torch

from espnet2_realtse.errors import InputError
from espnet2_realtse.models.swiftnet import SwiftNet, SwiftNetConfig
from tests.signals import agreement_db, voice

TINY = {
    "window": 32,
    "hop": 16,
    "channels": 8,
    "hidden": 8,
    "passes": 2,
    "sru_layers": 2,
    "unfold": 3,
    "heads": 2,
    "chunk_frames": 5,
    "lookahead_units": 4,
    "memory_seconds": 0.1,
    "conditioner": {"encoder": {"architecture": "small"}},
}
VARIANTS = [
    {},
    {"chunk_frames": 2, "lookahead_layers": 0},
    {"share_weights": False, "cue_after": [0, 2], "norm_across_bins": True, "compression": 0.5},
]


def tiny(**changes):
    """With every parameter perturbed: fresh norms would hide a leak from the future."""
    torch.manual_seed(0)
    model = SwiftNet(SwiftNetConfig.parse(TINY | changes, "test")).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        return model, model.enroll(torch.from_numpy(voice(1))[None], torch.tensor([16000]))


def test_defaults_have_the_papers_size_and_latency():
    model = SwiftNet(SwiftNetConfig())
    sizes = {name: sum(p.numel() for p in part.parameters()) for name, part in model.named_children()}
    assert sizes["lookahead"] == 856_832
    # Swift-Net's live parameters, less those of its whole-utterance norms.
    assert sizes["encoder"] + sizes["blocks"] + sizes["decoder"] == 373_424 - 2 * (256 + 12 * 64)
    assert (len(model.passes), model.latency / 16) == (12, 96)


@pytest.mark.parametrize("changes", VARIANTS)
@torch.no_grad()
def test_the_declared_latency_holds_at_every_phase_and_is_reached(changes):
    model, cue = tiny(**changes)
    starts = torch.arange(4 * model.block_size, 6 * model.block_size)
    audio = torch.randn(1, 8 * model.block_size).repeat(len(starts), 1)
    changed = audio + 30 * torch.randn_like(audio) * (torch.arange(audio.shape[1]) >= starts[:, None])
    cue = {name: value.expand(len(starts), *value.shape[1:]) for name, value in cue.items()}
    lookahead = starts - (model(audio, cue) != model(changed, cue)).int().argmax(1)
    assert lookahead.max() < model.latency
    if model.config.lookahead_layers:
        assert lookahead.max() >= model.latency - 3  # the Hann window hides the last samples


@pytest.mark.parametrize("changes", VARIANTS)
@torch.no_grad()
def test_blocks_equal_the_whole_file_also_past_the_memory(changes):
    model, cue = tiny(**changes)
    sizes = [count * model.block_size for count in (1, 1, 3, 2, 45, 1, 1, 6)]
    audio = torch.randn(1, sum(sizes))
    state, pieces = model.initial_state(1), []
    for piece in audio.split(sizes, dim=1):
        piece, state = model.step(piece, cue, state)
        pieces.append(piece)
    assert agreement_db(model.step(audio, cue, model.initial_state(1))[0], torch.cat(pieces, 1)) > 90


@pytest.mark.parametrize("changes", VARIANTS)
@torch.no_grad()
def test_quieter_input_gives_the_same_output_as_much_quieter(changes):
    model, cue = tiny(**changes)
    audio = 0.3 * torch.randn(1, 1600)
    assert agreement_db(model(audio, cue), 30 * model(audio / 30, cue)) > 40


def test_checkpointing_leaves_the_gradients_unchanged():
    gradients = []
    for checkpoint_activations in (False, True):
        model, cue = tiny(checkpoint_activations=checkpoint_activations)
        model.train()(torch.randn(1, 500), cue).square().sum().backward()
        gradients.append(torch.cat([p.grad.flatten() for p in model.blocks.parameters()]))
    torch.testing.assert_close(*gradients)


def test_sizes_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match="cue_after names a pass beyond the last"):
        SwiftNetConfig.parse({"passes": 2, "cue_after": [3]}, "test")
