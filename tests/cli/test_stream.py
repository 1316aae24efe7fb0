import contextlib
import io
import itertools
import select
import subprocess
import sys
import types

import numpy as np
import pytest
import soundfile

from espnet2_realtse import ExtractSpeech
from espnet2_realtse.errors import InputError
from espnet2_realtse.inference.live import microphone_samples, pipe_samples
from espnet2_realtse.inference.output import to_pcm
from tests.inference.tiny import ENROLLMENT, MIXTURE, write_experiment
from tests.signals import agreement_db

SAMPLES = to_pcm(MIXTURE)


def test_a_pipe_answers_before_its_input_ends_and_equals_the_file(tmp_path):
    exp = write_experiment(tmp_path / "exp", "causal_bsrnn")
    soundfile.write(tmp_path / "e.wav", ENROLLMENT, 16000)
    code = "import sys; from espnet2_realtse.cli.main import main; sys.exit(main())"
    command = [
        sys.executable,
        "-c",
        code,
        "stream",
        "--enroll",
        "e.wav",
        "--model",
        "exp",
        "--precision",
        "float32",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(SAMPLES.tobytes()[:2049])  # a block or more, and half a sample
        process.stdin.flush()
        answered, _, _ = select.select([process.stdout], [], [], 120)
        output, _ = process.communicate(SAMPLES.tobytes()[2049:])
    expected = ExtractSpeech.from_pretrained(exp, precision="float32")(SAMPLES, tmp_path / "e.wav")
    assert answered and process.returncode == 0
    assert agreement_db(expected, np.frombuffer(output, "<i2") / 32768) > 60


def test_a_wav_file_in_the_pipe_is_refused():
    with pytest.raises(InputError, match="send raw samples"):
        next(pipe_samples(io.BufferedReader(io.BytesIO(b"RIFF...."))))


def stand_in_microphone(monkeypatch, pieces):
    def open_input(device, callback, **_):
        if device == "none":
            raise ValueError("No input device matching 'none'")
        for piece in pieces:
            callback(piece[:, None], len(piece), None, None)
        return contextlib.nullcontext()

    module = types.SimpleNamespace(InputStream=open_input, PortAudioError=RuntimeError)
    monkeypatch.setitem(sys.modules, "sounddevice", module)


def test_a_microphone_hands_over_all_that_it_has_heard(monkeypatch):
    stand_in_microphone(monkeypatch, np.split(SAMPLES, 125))
    assert np.array_equal(next(microphone_samples("", 16000))[:, 0], SAMPLES)
    with pytest.raises(InputError, match="No input device"):
        next(microphone_samples("none", 16000))
    stand_in_microphone(monkeypatch, itertools.repeat(SAMPLES[:128], 1000))
    with pytest.raises(InputError, match="falls behind"):
        next(microphone_samples("2", 16000))
