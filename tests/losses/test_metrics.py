from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml

from benchmarks.dnsmos import official_loop
from espnet2_realtse.losses import LossConfig, Objective
from espnet2_realtse.losses.metrics import MetricLosses
from espnet2_realtse.pretrained.dnsmos_network import OVRL, WINDOW
from espnet2_realtse.pretrained.speaker_encoders import ARCHITECTURES
from tests.losses.test_objective import make_batch, only
from tests.signals import voice


def test_dnsmos_loss_equals_onnxruntime_and_has_its_gradient():
    """The slope along the gradient is measured on the ONNX file, which knows nothing of autograd."""
    wave, official = voice(4.6), official_loop()
    padded = torch.tensor(np.concatenate([wave, np.ones(999, np.float32)]))[None].requires_grad_()
    loss = MetricLosses("").quality(padded, torch.tensor([len(wave)]))
    loss.backward()
    assert 5 - loss.sqrt().item() == pytest.approx(official(wave)[OVRL], abs=1e-4)
    assert not padded.grad[0, len(wave) :].any()
    gradient = padded.grad[0, : len(wave)].numpy()
    step = 0.002 * gradient / np.sum(gradient**2)
    above, below = ((5 - official(wave + sign * step)[OVRL]) ** 2 for sign in (1, -1))
    assert above - below == pytest.approx(0.004, rel=0.05)


def test_dnsmos_loss_hears_all_of_a_long_example_and_no_window_of_padding():
    class Mean(torch.nn.Module):
        def forward(self, windows):
            return windows.mean(1)[:, None, None].expand(-1, 1, 3)

    losses = MetricLosses("")
    losses._quality_network = Mean()
    estimate = torch.tensor([1.0, 3.0]).repeat_interleave(WINDOW).expand(2, -1)
    assert losses.quality(estimate, torch.tensor([2 * WINDOW, 100])).tolist() == pytest.approx([9, 16])


@pytest.fixture(scope="module")
def wespeaker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wespeaker")
    config = {"model": "ResNet34", "model_args": {"feat_dim": 16, "embed_dim": 8}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    torch.manual_seed(0)
    torch.save(ARCHITECTURES["resnet34"].build(8, 16).state_dict(), folder / "avg_model.pt")
    return str(folder)


@pytest.fixture(params=["wespeaker", "resemblyzer"])
def encoder(request, wespeaker):
    return wespeaker if request.param == "wespeaker" else "resemblyzer"


def test_speaker_loss_is_zero_on_the_enrollment_and_ignores_padding_and_absent_targets(encoder):
    objective, batch = only("speaker", speaker_encoder=encoder), make_batch(seconds=0.5)
    loss = objective(batch.mixture, batch)[0].item()
    assert objective(batch.enrollment, batch)[0].item() == pytest.approx(0, abs=1e-6) and loss > 1e-5
    audio = ("mixture", "target", "cleaned_target", "enrollment")
    padded = replace(batch, **{k: torch.cat([getattr(batch, k), torch.ones(2, 3000)], 1) for k in audio})
    assert objective(padded.mixture, padded)[0].item() == pytest.approx(loss, abs=1e-6)
    assert objective(batch.mixture, replace(batch, target_present=torch.tensor([False, False])))[0] == 0


def test_metric_losses_are_finite_on_silence_and_stay_out_of_checkpoints(encoder):
    objective = Objective(LossConfig(dnsmos=0.01, speaker=1, speaker_encoder=encoder))
    objective.load_networks()
    batch = make_batch(1)
    estimate = torch.zeros_like(batch.mixture, requires_grad=True)
    total, _ = objective.train()(estimate, batch)
    total.backward()
    assert total.isfinite() and estimate.grad.isfinite().all()
    assert not objective.state_dict() and not list(objective.parameters())
