from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.signal import get_window

from espnet2_realtse.errors import InputError
from espnet2_realtse.losses import Batch, LossConfig, Objective, si_snr, snr
from tests.signals import voice

SIGNAL_TERMS = ["snr", "si_snr", "log_l1", "stft"]


def only(term, **settings):
    return Objective(LossConfig(**{"snr": 0, term: 1, **settings}))


def make_batch(size=2, seconds=0.25, **changes):
    target = torch.tensor(np.stack([voice(seconds, 110 + 30 * i, seed=i) for i in range(size)]))
    lengths, yes = torch.full((size,), target.shape[1]), torch.ones(size, dtype=torch.bool)
    mixture = target + torch.tensor(voice(seconds, 233, seed=9))
    return replace(Batch(mixture, target, 0.5 * target, lengths, target, lengths, yes, yes, yes), **changes)


def test_snr_and_si_snr_of_known_signals():
    time = torch.arange(1600) / 1600
    target, error = torch.sin(2 * torch.pi * 5 * time)[None], 0.1 * torch.sin(2 * torch.pi * 9 * time)[None]
    lengths = torch.tensor([1600])
    assert snr(target + error, target, lengths).item() == pytest.approx(20, abs=1e-3)
    assert si_snr(3 * (target + error) + 1, target, lengths).item() == pytest.approx(20, abs=1e-3)
    assert si_snr(0 * target, target, lengths).item() == pytest.approx(-80)


@pytest.mark.parametrize("term", ["snr", "si_snr"])
def test_an_example_that_is_already_clean_does_not_steer_the_batch(term):
    batch = make_batch()
    estimate = batch.mixture.clone()
    estimate[0] = batch.target[0] + 1e-3 * (batch.mixture - batch.target)[0]
    estimate.requires_grad_()
    capped, free = (
        torch.autograd.grad(only(term, **settings)(estimate, batch)[0], estimate)[0]
        for settings in ({}, {"ceiling_db": 200})
    )
    assert free[0].norm() > 100 * free[1:].norm()
    assert not capped[0].any()
    torch.testing.assert_close(capped[1:], free[1:])


def test_the_cleaned_share_applies_only_where_there_is_a_cleaned_target():
    batch = make_batch(has_cleaned=torch.tensor([True, False]))
    noisy, cleaned = (snr(batch.mixture, t, batch.lengths) for t in (batch.target, batch.cleaned_target))
    total, _ = only("snr", cleaned_share=0.2)(batch.mixture, batch)
    assert total.item() == pytest.approx(-(0.8 * noisy[0] + 0.2 * cleaned[0] + noisy[1]).item() / 2, abs=1e-5)


def test_log_l1_is_the_log_of_the_mean_over_the_examples_that_count():
    batch = make_batch(simulated=torch.tensor([True, False]))
    estimate = batch.target + torch.tensor([[0.1], [0.3]])
    assert only("log_l1")(estimate, batch)[0].item() == pytest.approx(np.log(0.2), abs=1e-5)
    on_simulated = only("log_l1", log_l1_on="simulated")
    assert on_simulated(estimate, batch)[0].item() == pytest.approx(np.log(0.1), abs=1e-5)
    assert on_simulated(estimate, replace(batch, simulated=torch.tensor([False, False])))[0] == 0


def test_stft_loss_equals_a_numpy_form_and_ignores_sign():
    batch = make_batch(1)

    def magnitudes(wave, size):
        frames = np.lib.stride_tricks.sliding_window_view(np.pad(wave[0], size // 2), size)[:: size // 4]
        return abs(np.fft.rfft(frames * get_window("hann", size)))

    errors = [
        abs(magnitudes(batch.mixture, n) - magnitudes(batch.target, n)) for n in 100 * 2 ** np.arange(5)
    ]
    assert only("stft")(batch.mixture, batch)[0].item() == pytest.approx(np.mean([e.mean() for e in errors]))
    assert only("stft")(-batch.target, batch)[0] == 0


def test_total_is_the_weighted_sum():
    batch = make_batch()
    total, terms = Objective(LossConfig(snr=0, stft=10, log_l1=1))(batch.mixture, batch)
    assert set(terms) == {"stft", "log_l1"}
    assert total.item() == pytest.approx((10 * terms["stft"] + terms["log_l1"]).item())


@pytest.mark.parametrize("term", SIGNAL_TERMS)
def test_padding_changes_nothing(term):
    batch = make_batch()
    pad = lambda wave: torch.cat([wave, torch.randn(2, 777)], dim=1)  # noqa: E731
    padded = replace(batch, **{k: pad(getattr(batch, k)) for k in ("mixture", "target", "cleaned_target")})
    objective = only(term, cleaned_share=0.2)
    estimate = pad(batch.mixture).requires_grad_()
    total, _ = objective(estimate, padded)
    total.backward()
    assert total.item() == pytest.approx(objective(batch.mixture, batch)[0].item(), abs=1e-5)
    assert not estimate.grad[:, -777:].any()


@pytest.mark.parametrize("term", SIGNAL_TERMS)
@pytest.mark.parametrize("flag", [True, False])
@pytest.mark.parametrize(("estimate_gain", "mixture_gain"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_silent_targets_give_finite_losses_and_gradients(term, flag, estimate_gain, mixture_gain):
    batch = make_batch(target_present=torch.tensor([flag, flag]))
    estimate = (estimate_gain * batch.mixture).requires_grad_()
    silence = 0 * batch.target
    batch = replace(batch, target=silence, cleaned_target=silence, mixture=mixture_gain * batch.mixture)
    total, _ = only(term, cleaned_share=0.2)(estimate, batch)
    total.backward()
    assert total.isfinite() and estimate.grad.isfinite().all()


@pytest.mark.parametrize("gain", [1e-4, 1e-3, 1e-2, 0.03, 0.1])
def test_silence_attracts_absent_targets_but_not_a_model_that_cannot_tell(gain):
    present = torch.tensor([True, True, True, False])
    batch = make_batch(4, target_present=present)
    batch = replace(batch, target=batch.target * present[:, None])
    gains = torch.full((4, 1), gain, requires_grad=True)
    only("snr")(gains * batch.mixture, batch)[0].backward()
    assert gains.grad[3] > 3
    assert gains.grad.sum() < 0


@pytest.mark.parametrize("term", [*SIGNAL_TERMS, "dnsmos"])
def test_no_value_is_read_back_from_the_device(term):
    batch = Batch(**{name: tensor.to("meta") for name, tensor in vars(make_batch()).items()})
    assert getattr(only(term, cleaned_share=0.2), f"_{term}")(batch.mixture, batch).is_meta


def test_losses_are_float32_under_autocast():
    batch = make_batch()
    with torch.autocast("cpu", torch.bfloat16):
        total, _ = Objective(LossConfig(stft=1, log_l1=1))(batch.mixture.bfloat16(), batch)
    assert total.dtype == torch.float32


def test_settings_are_checked():
    assert LossConfig(dnsmos=0.01).uses_metrics and LossConfig(speaker=1).uses_metrics
    assert not LossConfig(stft=10).uses_metrics
    with pytest.raises(InputError, match="a weight above 0"):
        LossConfig.parse({"snr": 0}, "loss")
    with pytest.raises(InputError, match="did you mean 'si_snr'"):
        LossConfig.parse({"sisnr": 1}, "loss")
