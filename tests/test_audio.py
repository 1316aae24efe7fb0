import numpy as np
import pytest
import soundfile

from espnet2_realtse.audio import audio_info, read_audio, read_frames, write_audio
from espnet2_realtse.errors import InputError
from tests.signals import agreement_db, voice

WAVE = voice(4)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg", "aiff", "rf64"])
def test_pieces_equal_the_whole_and_a_truncated_file_is_refused(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    soundfile.write(
        path,
        WAVE,
        16000,
        **{"compression_level": 0.95, "bitrate_mode": "CONSTANT"} if suffix == "mp3" else {},
    )
    whole = soundfile.read(path, dtype="float32")[0]
    assert agreement_db(whole, np.concatenate(list(read_frames(path)))[:, 0]) > 100
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    if suffix == "mp3":  # without a header that gives its length, a cut MP3 is just a shorter one
        soundfile.write(path, WAVE, 16000)
        path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(InputError, match=f"a.{suffix}: truncated"):
        read_audio(path)


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000])
def test_a_wav_written_to_a_pipe_is_not_taken_for_truncated(tmp_path, size):
    write_audio(tmp_path / "a.wav", WAVE)
    content = (tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(content[:40] + size.to_bytes(4, "little") + content[44:])
    assert len(read_audio(tmp_path / "a.wav")) == len(WAVE)


def test_a_flac_written_to_a_pipe_has_its_length_counted(tmp_path):
    write_audio(tmp_path / "a.flac", WAVE)
    content = (tmp_path / "a.flac").read_bytes()
    (tmp_path / "a.flac").write_bytes(content[:22] + bytes(4) + content[26:])
    assert audio_info(tmp_path / "a.flac").frames == len(read_audio(tmp_path / "a.flac")) == len(WAVE)


def test_a_part_of_one_channel_comes_at_16_khz(tmp_path):
    loud = voice(4, rate=48000) - 0.002 * np.random.default_rng(0).standard_normal(4 * 48000)
    soundfile.write(tmp_path / "a.wav", np.stack([0 * loud, loud], 1), 48000, "FLOAT")
    assert agreement_db(WAVE[16000:40000], read_audio(tmp_path / "a.wav", 1, 2.5, channel=1)) > 25
    assert agreement_db(WAVE / 2, read_audio(tmp_path / "a.wav")) > 25
    assert len(read_audio(tmp_path / "a.wav", 3.5, 9)) == 8000
    assert len(read_audio(tmp_path / "a.wav", 5)) == 0


def test_errors_name_the_file_and_the_cause(tmp_path):
    (tmp_path / "text.wav").write_text("hello")
    soundfile.write(tmp_path / "nan.wav", np.array([0, np.nan]), 16000, "FLOAT")
    causes = {"text.wav": "not audio", "none.wav": "no such file", "nan.wav": "NaN", "a.raw": "no rate"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_audio(tmp_path / name)
