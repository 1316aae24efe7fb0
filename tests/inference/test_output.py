import numpy as np
import pytest
import soundfile

from espnet2_realtse.errors import InputError
from espnet2_realtse.inference.activity import PowerMeter, find_turns
from espnet2_realtse.inference.output import Limiter, speech_writer
from tests.inference.tiny import ENROLLMENT, MIXTURE, Gain, extractor
from tests.signals import agreement_db, voice


@pytest.mark.parametrize("suffix", [".wav", ".FLAC", ".ogg", ".mp3"])
def test_a_file_keeps_the_level(tmp_path, suffix):
    extractor(Gain(0.1)).to_file(MIXTURE, ENROLLMENT, tmp_path / f"a{suffix}")
    assert agreement_db(0.1 * MIXTURE, soundfile.read(tmp_path / f"a{suffix}")[0]) > 15


def test_residue_below_one_bit_is_written_as_silence(tmp_path):
    extractor(Gain(1e-5)).to_file(MIXTURE, ENROLLMENT, tmp_path / "a.wav")
    assert not soundfile.read(tmp_path / "a.wav")[0].any()


def test_a_loud_stretch_is_turned_down_without_clipping_and_the_rest_is_untouched(tmp_path):
    tone = np.sin(np.arange(8000) * 0.1)
    wave = np.concatenate([0.5 * tone, 3 * tone, *[0.5 * tone] * 3]).astype(np.float32)
    extractor(Gain(1)).to_file(wave, ENROLLMENT, tmp_path / "a.wav")
    written = soundfile.read(tmp_path / "a.wav")[0]
    assert agreement_db(tone[200:], written[8200:16000]) > 35  # a clipped tone would reach 10 dB
    assert np.abs(written - wave)[np.r_[:7800, 24000:40000]].max() < 2**-15


def test_the_limiter_holds_across_pieces():
    limit, wave = Limiter(16000), 20 * MIXTURE
    limited = np.concatenate([limit(piece) for piece in np.split(wave, [0, 1, 700, 701, 9000])])
    assert 0.999 < np.abs(limited).max() < 32767 / 32768 and (limited * wave >= 0).all()


def test_an_input_is_never_overwritten_and_an_output_only_on_request(tmp_path):
    extract, mixture, out = extractor(Gain()), tmp_path / "m.wav", tmp_path / "out.wav"
    soundfile.write(mixture, MIXTURE, 16000)
    (tmp_path / "link.wav").symlink_to(mixture)
    for path in (mixture, tmp_path / "link.wav", tmp_path / "new" / ".." / "m.wav"):
        for inputs in ((mixture, ENROLLMENT), (MIXTURE, [str(mixture)]), (MIXTURE, extract.enroll(mixture))):
            with pytest.raises(InputError, match="is an input"):
                extract.to_file(*inputs, path, overwrite=True)
    out.write_text("earlier")
    with pytest.raises(InputError, match="exists"):
        extract.to_file(mixture, ENROLLMENT, out)
    with pytest.raises(InputError, match="NaN"):
        extract.to_file(np.append(MIXTURE, np.nan), ENROLLMENT, out, overwrite=True)
    assert out.read_text() == "earlier"
    extract.to_file(mixture, ENROLLMENT, out, overwrite=True)
    assert soundfile.info(out).frames == len(MIXTURE)


@pytest.mark.parametrize(
    ("name", "rate", "seconds", "cause"),
    [("a.m4a", 16000, 1, "unknown format"), ("a.wav", 48000, 5e4, "4 GB"), ("a.mp3", 96000, 1, "cannot be")],
)
def test_what_a_format_cannot_hold_is_refused_at_once(tmp_path, name, rate, seconds, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"), speech_writer(tmp_path / name, rate, seconds):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("level", [1, 0.01])
def test_turns_are_where_the_extractor_lets_the_mixture_through(level):
    rate = 22050
    other, target = voice(8, pitch=200, rate=rate), voice(8, rate=rate)
    time = np.arange(len(target)) / rate
    target *= ((time > 1) & (time < 3)) | (time > 6)
    for present, expected in ((1, [[1, 3], [6, 8]]), (0, np.zeros((0, 2)))):
        speech, mixture = PowerMeter(rate), PowerMeter(rate)
        for piece in np.array_split(level * (present * target + 0.1 * other), 7):
            speech.add(piece)
        mixture.add(level * (present * target + other))
        np.testing.assert_allclose(find_turns(speech, mixture), expected, atol=0.1)
