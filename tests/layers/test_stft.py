import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from espnet2_realtse.layers.stft import Stft
from espnet2_realtse.models.bsrnn.framing import CentredStream
from tests.signals import agreement_db


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def torch_stft(wave, stft):
    return torch.view_as_real(
        torch.stft(wave, stft.size, stft.hop, window=stft.window, return_complex=True).mT
    )


def torch_istft(spectrum, stft, length):
    return torch.istft(
        torch.view_as_complex(spectrum).mT, stft.size, stft.hop, window=stft.window, length=length
    )


@pytest.mark.parametrize("hop", [8, 16])
def test_a_stream_comes_back_delayed(hop):
    stft, wave = Stft(32, hop), noise(2, 160)
    analysis = synthesis = stft.initial_tail(2)
    pieces = []
    for piece in wave.split(2 * hop, dim=1):
        spectrum, analysis = stft.analyse(piece, analysis)
        piece, synthesis = stft.synthesise(spectrum, synthesis)
        pieces.append(piece)
    assert agreement_db(wave[:, : -stft.delay], torch.cat(pieces, dim=1)[:, stft.delay :]) > 110


@given(length=st.integers(17, 90), padding=st.integers(0, 40))
def test_centred_transforms_equal_torchs(length, padding):
    stft, wave = Stft(32, 8), noise(1, length + padding)
    spectrum, counts = stft.analyse_centred(wave, torch.tensor([length]))
    assert agreement_db(torch_stft(wave[:, :length], stft), spectrum[:, :counts]) > 110
    changed = spectrum[:, :counts] * noise(1, int(counts), 17, 1)
    assert agreement_db(torch_istft(changed, stft, length), stft.synthesise_centred(changed, length)) > 110


@given(length=st.integers(17, 90), hop=st.sampled_from([4, 8]))
def test_the_centred_stream_equals_torchs_transforms(length, hop):
    stft, wave, started = CentredStream(32, hop), noise(1, length), torch.zeros(1, 1)
    tails = stft.initial_tails(1)
    spectrum, tails = stft.read(stft.reflect_end(wave, tails), tails, started)
    assert agreement_db(torch_stft(wave, stft), spectrum[:, stft.lead :]) > 110
    changed = spectrum * noise(*spectrum.shape[:3], 1)
    audio, tails = stft.write(changed, tails, started)
    audio = torch.cat([audio, stft.drain(tails)], dim=1)[:, stft.delay :][:, :length]
    assert agreement_db(torch_istft(changed[:, stft.lead :], stft, length), audio) > 110
