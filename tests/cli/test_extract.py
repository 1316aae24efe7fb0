import subprocess
import sys

import pytest
import soundfile

from espnet2_realtse import ExtractSpeech
from espnet2_realtse.cli.main import main
from tests.inference.tiny import ENROLLMENT, MIXTURE, write_experiment
from tests.signals import agreement_db


@pytest.fixture
def realtse(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_experiment(tmp_path / "exp", "bsrnn")
    soundfile.write("m.wav", MIXTURE, 16000)
    soundfile.write("e.wav", ENROLLMENT, 16000)

    def run(words):
        return main(["extract", *words.split(), "--model", "exp"]), capsys.readouterr().err.splitlines()

    return run


def written(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_the_command_agrees_with_the_api_and_names_its_model(realtse, tmp_path):
    assert realtse("m.wav --enroll e.wav --enroll-range 0 0:00.5 -o out.flac --rttm") == (0, ["Using exp"])
    expected = ExtractSpeech.from_pretrained("exp")("m.wav", ["e.wav", (0, 0.5)])
    assert agreement_db(expected, soundfile.read("out.flac")[0]) > 60
    assert (tmp_path / "out.rttm").read_text().startswith("SPEAKER m 1 0.0")


def test_bad_files_among_folders_and_lists_do_not_stop_the_rest(realtse, tmp_path):
    (tmp_path / "in/day 2").mkdir(parents=True)
    for name in ("in/a.flac", "in/a.wav", "in/day 2/a.v1.OGG"):
        soundfile.write(name, MIXTURE, 16000)
    for name in ("in/bad.wav", "in/._a.wav", "in/notes.txt"):
        (tmp_path / name).write_text("not audio")
    (tmp_path / "wav.scp").write_text("\ufeffx.1 m.wav\r\n\r\ny\tcat m.wav |\r\nz none.wav\r\n")
    for again in ("", "--overwrite"):
        status, lines = realtse(f"in wav.scp m.wav m.wav --enroll e.wav -o in/out {again}")
        assert status == 1 and "3 of 8 extractions failed" in lines[-1]
        assert [line.split(":")[0] for line in lines[1:-1]] == ["in/a.wav", "in/bad.wav", "none.wav"]
        assert written(tmp_path / "in/out") == ["a.wav", "day 2/a.v1.wav", "m.wav", "x.1.wav", "y.wav"]


def test_a_name_that_is_not_utf_8_is_kept(realtse, tmp_path):
    (tmp_path / "m.wav").rename(tmp_path / "caf\udce9.wav")
    assert realtse("caf\udce9.wav --enroll e.wav -o out --rttm")[0] == 0
    assert written(tmp_path / "out") == ["caf\udce9.rttm", "caf\udce9.wav"]


def test_a_pair_directory_resumes(realtse, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/wav.scp").write_text("one m.wav\n")
    (tmp_path / "set/enroll_spk1.scp").write_text("one e.wav\n")
    assert [realtse("--data set -o out")[0] for _ in range(2)] == [0, 0]
    assert soundfile.info("out/set/wav/one.wav").frames == len(MIXTURE)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("m.wav -o out", "then --enroll"),
        ("m.wav --data set -o out", "give no others"),
        ("m.wav e.wav --enroll e.wav -o out.wav", "out.wav: is one file"),
        ("m.wav --enroll none.wav -o out", "none.wav: no such file"),
        ("m.wav --enroll e.wav -o . --overwrite", "m.wav: is an input"),
        ("m.wav --enroll e.wav -o e.wav --overwrite", "e.wav: is an input"),
        ("m.wav --enroll e.wav -o old.wav", "old.wav: exists"),
        ("m.wav --enroll e.wav -o out.m4a", "out.m4a: unknown format"),
        ("exp --enroll e.wav -o out", "exp: holds no audio"),
        ("up.scp --enroll e.wav -o out", "no slash in the id"),
        ("date| --enroll e.wav -o out", "only in an scp list"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(realtse, tmp_path, words, message):
    (tmp_path / "old.wav").write_text("earlier")
    (tmp_path / "up.scp").write_text("../up m.wav\n")
    before = {name: (tmp_path / name).read_bytes() for name in written(tmp_path)}
    status, lines = realtse(words)
    assert status == 1 and message in lines[-1] and lines[:-1] in ([], ["Using exp"])
    assert {name: (tmp_path / name).read_bytes() for name in written(tmp_path)} == before


def test_extraction_does_not_import_espnet_nor_torch_for_an_export(realtse):
    assert main(["export", "--model", "exp", "-o", "onnx"]) == 0
    code = """
import sys
from espnet2_realtse.cli.main import main
heavy = {"espnet2", "torch._dynamo", "huggingface_hub", "scipy.signal"}
for model, unwanted in ("onnx", heavy | {"torch"}), ("exp", heavy):
    words = f"extract m.wav --enroll e.wav -o {model}.wav --model {model} --precision float32"
    assert main(words.split()) == 0
    assert not unwanted & set(sys.modules), unwanted & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert agreement_db(soundfile.read("exp.wav")[0], soundfile.read("onnx.wav")[0]) > 60
