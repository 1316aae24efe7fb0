import io
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
import yaml

from espnet2_realtse import ExtractSpeech
from espnet2_realtse.errors import InputError
from espnet2_realtse.inference import zoo
from tests.inference.stand_in_hub import TOKEN, stand_in_hub
from tests.inference.tiny import ENROLLMENT, MIXTURE, as_in_validation, tiny_model, write_experiment
from tests.signals import agreement_db

ESPNET_KEYS = {
    "encoder": "same",
    "encoder_conf": {},
    "decoder": "same",
    "decoder_conf": {},
    "model_conf": {"share_encoder": False},
    "criterions": [{"name": "snr", "conf": {}, "wrapper": "fixed_order", "wrapper_conf": {}}],
    "init": None,
}

ANOTHER_MACHINE = """
import numpy as np
from espnet2_realtse import ExtractSpeech
from espnet2_realtse.errors import InputError
from espnet2_realtse.inference import zoo

print(zoo.upload("pack.zip", "me/tiny", "cc-by-nc-4.0"))
for call, *arguments in (zoo.upload, "pack.zip", "you/tiny", "mit"), (ExtractSpeech.from_pretrained, "me/no"):
    try:
        call(*arguments)
    except InputError as error:
        print(error)

mixture, enrollment = np.load("audio.npy")
outputs = [ExtractSpeech.from_pretrained("me/tiny", precision="float32")(mixture, enrollment)]

import espnet2_realtse.training
from espnet2.bin.enh_tse_inference import SeparateSpeech
from espnet_model_zoo.downloader import ModelDownloader

for stock in (
    SeparateSpeech.from_pretrained("me/tiny"),
    SeparateSpeech(**ModelDownloader("cache").download_and_unpack("pack.zip")),
):
    outputs.append(stock(mixture[None], fs=16000, enroll_ref1=enrollment[None])[0][0])
np.save("outputs.npy", outputs)
"""


@pytest.fixture
def pack(tmp_path):
    places = {
        "output_dir": "exp/secret",
        "valid_data_path_and_name_and_type": [[f"{tmp_path}/secret/wav.scp", "speech_mix", "sound"]],
        "loss": {"speaker_model": f"{tmp_path}/my secret/ecapa"},
    }
    exp = write_experiment(tmp_path / "secret", trained_on_metrics=True, **ESPNET_KEYS, **places)
    (exp / "RESULTS.md").write_text(f"# Scores\n\nTER by `{tmp_path}/secret/whisper`: 0.5\n")
    (tmp_path / "data.md").write_text("# Data\n\nLibriSpeech\n")
    zoo.pack(exp, tmp_path / "pack.zip", data_used=tmp_path / "data.md")
    return tmp_path / "pack.zip"


def contents(pack):
    with zipfile.ZipFile(pack) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_pack_holds_the_model_and_none_of_the_packers_paths(pack):
    files = contents(pack)
    assert set(files) == {"meta.yaml", "config.yaml", "model.pth", "RESULTS.md", "data_used.md"}
    for content in files.values():
        assert b"secret" not in content and os.fsencode(pack.parent) not in content
    speech = ExtractSpeech.from_pretrained(pack, precision="float32")(MIXTURE, ENROLLMENT)
    assert agreement_db(as_in_validation(tiny_model()), speech) > 80


def test_an_upload_loads_elsewhere_through_us_and_through_espnet(pack):
    home = pack.parent
    np.save(home / "audio.npy", [MIXTURE, ENROLLMENT])
    with stand_in_hub() as hub:
        ours = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "XDG_"))}
        hub_only = {"HOME": str(home), "HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "no_proxy": "127.0.0.1"}
        command = [sys.executable, "-c", ANOTHER_MACHINE]
        run = subprocess.run(command, cwd=home, env=ours | hub_only, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    address, forbidden, unknown = run.stdout.splitlines()[:3]
    assert address == f"{hub.url}/me/tiny"
    assert forbidden.startswith("you/tiny: not uploaded") and unknown.startswith("me/no: no such")
    expected = as_in_validation(tiny_model())
    assert [agreement_db(expected, output) > 80 for output in np.load(home / "outputs.npy")] == [True] * 3

    _, header, card = hub.repos["me/tiny"].pop("README.md").decode().split("---\n", 2)
    assert hub.repos["me/tiny"] == contents(pack)
    assert yaml.safe_load(header)["license"] == "cc-by-nc-4.0"
    assert {"espnet", "audio", "audio-to-audio"} < set(yaml.safe_load(header)["tags"])
    for fact in ('from_pretrained("me/tiny")', "12 ms", "TER by `whisper`", "LibriSpeech", "training loss"):
        assert fact in card


class _Code:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


def saved(value, folder):
    torch.save(value, folder / "other.pth")
    return (folder / "other.pth").read_bytes()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (lambda _, tmp: {"model.pth": saved(_Code(tmp / "ran"), tmp)}, "pickled code"),
        (lambda _, tmp: {"model.pth": saved(tiny_model("usef").state_dict(), tmp)}, "tensor .* is missing"),
        (lambda files, _: {"model.pth": files["model.pth"][:999]}, "damaged"),
        (lambda *_: {"../ran": b""}, "outside the pack"),
        (lambda _, tmp: {f"{tmp}/ran": b""}, "outside the pack"),
        (lambda files, _: {"meta.yaml": files["meta.yaml"].replace(b"model.pth", b"../a.pth")}, "outside"),
        (lambda *_: {"meta.yaml": b"files: []"}, "names no train_config"),
        (lambda *_: {"config.yaml": b"separator: rnn"}, "not the config of a model"),
        (lambda *_: {"config.yaml": b"realtse_format: 2"}, "has format 2"),
    ],
)
def test_a_bad_pack_is_refused_by_name(pack, tmp_path, changes, cause):
    files = contents(pack)
    with zipfile.ZipFile(pack, "w") as archive:
        for name, content in (files | changes(files, tmp_path)).items():
            archive.writestr(name, content)
    with pytest.raises(InputError, match=f"^{pack}.*{cause}"):
        ExtractSpeech.from_pretrained(pack)
    assert not (tmp_path / "ran").exists()


def test_a_cut_or_altered_zip_is_refused(pack):
    whole = pack.read_bytes()
    middle = len(whole) // 2
    for damaged in (whole[:middle], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]):
        pack.write_bytes(damaged)
        with pytest.raises(InputError, match=r"pack\.zip: damaged"):
            ExtractSpeech.from_pretrained(pack)


def test_wrong_weights_are_not_packed(tmp_path):
    exp = write_experiment(tmp_path / "exp")
    torch.save({}, exp / "model.pth")
    with pytest.raises(InputError, match="is missing"):
        zoo.pack(exp, tmp_path / "pack.zip")
    assert not (tmp_path / "pack.zip").exists()


def test_a_half_pack_rounds_only_what_float16_can_hold(tmp_path):
    exp = write_experiment(tmp_path / "exp")
    weights = torch.load(exp / "model.pth")
    huge = next(name for name in weights if name.endswith("projection.weight"))
    weights[huge] *= 1e7
    torch.save(weights, exp / "model.pth")
    zoo.pack(exp, tmp_path / "half.zip", half=True)
    stored = torch.load(io.BytesIO(contents(tmp_path / "half.zip")["model.pth"]))
    assert [name for name, tensor in stored.items() if tensor.dtype != torch.float16] == [huge]
    loaded = ExtractSpeech.from_pretrained(tmp_path / "half.zip").model.state_dict(prefix="extractor.model.")
    torch.testing.assert_close(loaded, weights, rtol=1e-3, atol=1e-7)
