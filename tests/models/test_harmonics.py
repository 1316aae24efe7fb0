import pytest
import torch

from espnet2_realtse.layers.stft import Stft
from espnet2_realtse.models.swiftnet.config import SwiftNetConfig
from espnet2_realtse.models.swiftnet.harmonics import Harmonics
from tests.signals import agreement_db, voice


def build(disturbance=0.0):
    torch.manual_seed(0)
    layer = Harmonics(SwiftNetConfig(window=1024, hop=512, bands=[[8, 500]], unfold=2, harmonic_units=8))
    for parameter in layer.requires_grad_(False).parameters():
        parameter.add_(disturbance * torch.randn_like(parameter))
    return layer


def spectrum(pitch):
    return Stft(1024, 512).analyse_centred(torch.from_numpy(voice(0.3, pitch))[None])[0][:, 3:7]


@pytest.mark.parametrize("pitch", [95, 160, 290])
def test_untrained_combs_find_a_voices_harmonics(pitch):
    layer = build()
    comb = layer._harmonics(spectrum(pitch)[:, :, : layer.bins].norm(dim=3, keepdim=True) ** 0.3)[..., 0]
    on, between = ((torch.arange(1, 5) + offset) * pitch * 1024 / 16000 for offset in (0, 0.5))
    assert (comb[..., on.round().long()] > 0).all() and (comb[..., between.round().long()] < 0).all()


def test_a_new_layer_leaves_a_trained_mask_almost_alone():
    mask = torch.rand_like(spectrum(120))
    assert agreement_db(mask, build()(mask, spectrum(120))) > 30


def test_the_level_has_no_effect_and_a_silenced_frame_stays_silent():
    layer, mask = build(disturbance=0.1), torch.rand_like(spectrum(120))
    mask[:, 0] = 0
    corrected = layer(mask, spectrum(120))
    assert agreement_db(corrected, layer(mask, spectrum(120) / 100)) > 70
    assert corrected[:, 0].abs().max() < 1e-3 < 0.1 < (corrected - mask).abs().max()
