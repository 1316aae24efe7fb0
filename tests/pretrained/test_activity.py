import pickle

import numpy as np
import pytest
import torch

from espnet2_realtse.audio import read_audio
from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.activity import DetectorSpec, load_detector
from tests.pretrained.judge_models import make_firered
from tests.signals import voice


@pytest.fixture
def firered(tmp_path):
    make_firered(tmp_path / "VAD")
    return DetectorSpec(kind="fireredvad", model=str(tmp_path))


def test_firered_has_the_challenges_settings_and_ignores_the_level(firered, tmp_path):
    from fireredvad import non_stream_vad

    gaps = [np.zeros(round(seconds * 16000), "f4") for seconds in (1, 0.4, 1)]
    wave = np.concatenate([gaps[0], voice(1), gaps[1], voice(1), gaps[2], voice(0.1), gaps[2]])
    detect = load_detector(firered)
    [(start, end)] = detect(wave * 1e-4)  # the short pause is bridged and the short sound dropped
    assert 0.85 < start < 1 and 3.4 < end < 3.65
    expected = non_stream_vad(
        (wave / abs(wave).max() * 0.9 * 32767).astype(np.int16),
        str(tmp_path / "VAD"),
        speech_threshold=0.5,
        min_silence_frame=10,
        merge_silence_frame=50,
        extend_speech_frame=5,
    )
    assert detect(wave) == expected["timestamps"]
    assert detect(wave * 0) == detect(voice(1)[:100]) == []


def test_firereds_files_cannot_run_code(firered, tmp_path):
    (tmp_path / "VAD/cmvn.ark").write_bytes(b"PKL" + pickle.dumps(np.ones((2, 81))))
    with pytest.raises(InputError, match="not a binary Kaldi matrix"):
        load_detector(firered)
    torch.save({"args": pytest.fail}, tmp_path / "VAD/model.pth.tar")
    with pytest.raises(InputError, match="pickled code"):
        load_detector(firered)


def test_silero_finds_real_speech_between_silences(shared):
    speech = read_audio(shared / "corpus/speech/LibriSpeech/test/7367/86737/7367-86737-0024.flac", 1, 3)
    found = load_detector(DetectorSpec())(np.pad(speech, 32000) * 0.01)
    assert (found[0][0], found[-1][1]) == pytest.approx((2, 4), abs=0.3)
