import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile

from espnet2_realtse import ExtractSpeech
from espnet2_realtse.errors import InputError
from espnet2_realtse.inference.export import export_onnx
from espnet2_realtse.models import build_extractor
from tests.conftest import ROOT
from tests.inference.tiny import (
    ENROLLMENT,
    MIXTURE,
    MODELS,
    ONLINE,
    SMALL_ENCODER,
    Gain,
    as_in_validation,
    tiny_model,
)
from tests.signals import agreement_db, voice


@pytest.fixture(scope="module", params=MODELS)
def exported(request, tmp_path_factory):
    model, folder = tiny_model(request.param), tmp_path_factory.mktemp(request.param)
    export_onnx(model, folder)
    return request.param, model, folder


def test_an_export_equals_the_original_at_any_length(exported):
    kind, model, folder = exported
    extract, enrollment = ExtractSpeech.from_pretrained(folder, threads=1), voice(2.3)
    for length in (len(MIXTURE), 2048, 2047, 176, 3):
        mixture = MIXTURE[-length:]
        assert agreement_db(as_in_validation(model, mixture, enrollment), extract(mixture, enrollment)) > 80
    assert (extract.latency is not None) == (kind in ONLINE)
    for file in folder.iterdir():
        onnx.checker.check_model(file)
        assert str(ROOT).encode() not in file.read_bytes()


def test_the_documented_example_needs_only_onnxruntime_and_numpy(exported, tmp_path):
    kind, model, folder = exported
    example = re.search(r"```python\n(import wave.*?)```", (ROOT / "docs/onnx.md").read_text(), re.S)[1]
    shutil.copytree(folder, tmp_path / "exported")
    soundfile.write(tmp_path / "mixture.wav", MIXTURE, 16000)
    soundfile.write(tmp_path / "enrollment.wav", ENROLLMENT, 16000)
    # An interpreter without site-packages, which sees those two libraries alone.
    for package in Path(np.__file__).parents[1].iterdir():
        if package.name in ("numpy", "numpy.libs", "onnxruntime"):
            (tmp_path / package.name).symlink_to(package)
    code = f"{example}\nnp.save('speech.npy', speech)"
    subprocess.run([sys.executable, "-S", "-E", "-c", code], cwd=tmp_path, check=True)
    expected = as_in_validation(
        model, *(soundfile.read(tmp_path / f"{n}.wav", dtype="float32")[0] for n in ("mixture", "enrollment"))
    )
    end = -512 if kind == "causal_bsrnn" else None  # the example leaves out finish.onnx
    assert agreement_db(expected[:end], np.load(tmp_path / "speech.npy")[:end]) > 80


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        ("swiftnet", {}),
        (
            "swiftnet",
            {"bands": [[4, 500], [2, 1000]], "chunk_frames": 2, "full_band_units": 8, "harmonic_units": 4},
        ),
        ("usef", {"masking": True}),
    ],
)
def test_every_cue_exports(kind, form, tmp_path):
    name, sizes = MODELS[kind][0], MODELS[kind][1] | form
    cues = dict.fromkeys(("embedding", "tfmap", "context"), True) | {
        "cross_attention": {"other_speeds": [0.95]}
    }
    model = build_extractor(name, sizes | {"conditioner": cues | {"encoder": SMALL_ENCODER}}, kind).eval()
    export_onnx(model, tmp_path)
    speech = ExtractSpeech.from_pretrained(tmp_path / "step.onnx", threads=1)(MIXTURE, ENROLLMENT)
    assert agreement_db(as_in_validation(model), speech) > 80


def test_a_trace_that_does_not_generalise_is_not_written(tmp_path):
    class ByLength(Gain):
        def step(self, audio, cue, state):
            return audio * float(audio.shape[1]), state

    with pytest.raises(InputError, match="not written"):
        export_onnx(ByLength(), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_only_an_export_is_replaced_and_only_on_request(tmp_path):
    one, other = tmp_path / "one", tmp_path / "other"
    export_onnx(Gain(0.5), one)
    with pytest.raises(InputError, match="ask to overwrite"):
        export_onnx(Gain(0.25), one)
    with pytest.raises(InputError, match="is not an export"):
        export_onnx(Gain(0.25), tmp_path, overwrite=True)
    shutil.copytree(one, other)
    export_onnx(Gain(0.25), one, overwrite=True)
    assert np.array_equal(ExtractSpeech.from_pretrained(one)(MIXTURE, ENROLLMENT), MIXTURE / 4)

    shutil.copy(one / "enroll.onnx", other)
    with pytest.raises(InputError, match="different exports"):
        ExtractSpeech.from_pretrained(other)
    (other / "step.onnx").write_text("damaged")
    with pytest.raises(InputError, match=r"step\.onnx: damaged"):
        ExtractSpeech.from_pretrained(other)
