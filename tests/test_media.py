import io
from base64 import b64decode

import numpy as np
import pytest
import soundfile
from PIL import Image

from espnet2_realtse.media import audio_uri, spectrogram_uri
from tests.signals import agreement_db, voice


def content(uri):
    return io.BytesIO(b64decode(uri.split(",")[1]))


def brightness(*waves):
    return np.asarray(Image.open(content(spectrogram_uri(*waves))).convert("L"), float)


def test_the_clip_is_small_and_sounds_like_the_wave():
    wave = voice(3)
    uri = audio_uri(wave)
    decoded, rate = soundfile.read(content(uri))
    assert rate == 16000 and len(uri) < 30000 and agreement_db(wave, decoded[: len(wave)]) > 15


def test_the_picture_has_low_notes_at_the_bottom_and_keeps_levels_comparable():
    wave = voice(20)
    picture = brightness(wave)
    assert picture.shape == (129, 600) and picture[-20:].mean() > picture[:20].mean() + 50
    assert brightness(wave / 100, wave).mean() < picture.mean() / 2


@pytest.mark.parametrize("length", [0, 1, 16000])
def test_silence_of_any_length_is_dark(length):
    silence = np.zeros(length, np.float32)
    assert brightness(silence).max() < 10 and audio_uri(silence).startswith("data:audio/mpeg;base64,")
