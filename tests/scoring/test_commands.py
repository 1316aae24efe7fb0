"""`realtse score`, `compare`, `rank` and `submit`, which work on each other's files."""

import json
import shutil
import zipfile

import pytest
import soundfile

from espnet2_realtse.audio import read_audio, write_audio
from espnet2_realtse.cli.main import main
from espnet2_realtse.pairs import output_path
from espnet2_realtse.scoring.outputs import find_outputs, write_attacked
from tests.judging import make_realt


@pytest.fixture
def realtse(capsys):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


def row(text, name):
    lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines())
    return next(cells for cells in lines if name in cells)


def test_two_systems_are_scored_compared_and_ranked(tones, tmp_path, realtse):
    root, good, lazy = tmp_path / "eight", tmp_path / "good", tmp_path / "lazy"
    for pair in make_realt(root, good, mixtures=8):
        write_audio(output_path(lazy, pair), read_audio(pair.mixture))
    for out in (good, lazy):
        text = realtse("score", "--data", root, "--output", out, "--judges", "portable")
    assert row(text, "lazy")[1:] == row(text, "mixture")[1:]
    *figures, chance, better = row(realtse("compare", lazy, good), "TER")
    assert figures == ["TER", "1.000", "0.000", "-1.000 [-1.000, -1.000] n=16"]
    assert float(chance) < 0.02 and better == "B"
    assert row(realtse("compare", good, good, "--systems", "good", "mixture"), "F1")[-1] == "A"
    assert row(realtse("rank", lazy, good / "scores.json"), "lazy")[::6] == ["2", "2.00"]
    text = realtse("rank", good, "--published", "offline")
    assert row(text, "MERL (published)")[2] == "0.613 (2)"
    assert "good is not comparable with the leaderboard: other judges; 16 pairs" in text

    realtse("score", "--data", tones.root, "--output", tones.out, "--judges", "portable")
    assert "other pairs" in realtse("rank", good, tones.out, status=1)
    record = json.loads((lazy / "scores.json").read_text())
    record["judges"][0]["identity"] = "other weights"
    (lazy / "scores.json").write_text(json.dumps(record))
    assert "recognizer judge differs" in realtse("compare", good, lazy, status=1)


def test_two_splits_are_pooled_pair_by_pair(tones, tmp_path, realtse):
    root, out = tmp_path / "eval2", tmp_path / "out2"
    for pair in make_realt(root, out, mixtures=1, dataset="unseen_EN", split="EVAL2"):
        write_audio(output_path(out, pair), read_audio(pair.mixture))
    realtse("score", "--data", tones.root, root, "--output", tones.out, out, "--judges", "portable")
    assert "holds DEV, EVAL2; choose" in realtse("rank", tones.out, status=1)
    assert row(realtse("rank", tones.out, "--test-sets", "DEV", "EVAL2"), "ours")[2] == "0.250 (1)"


def test_an_entry_is_16_bit_and_can_be_scored_where_it_is_unpacked(tones, tmp_path, realtse):
    write_audio(tones.files[0], read_audio(tones.files[0]) * 20, subtype="FLOAT")
    realtse("submit", "--data", tones.root, "--output", tones.out, "-o", tmp_path / "entry.zip")
    with zipfile.ZipFile(tmp_path / "entry.zip") as archive:
        archive.extractall(tmp_path / "entry")
        listed = archive.read("DEV/AMI/tse_audio_mapping.csv").decode().splitlines()[1:]
        assert sorted(line.split(",")[1] for line in listed) == sorted(archive.namelist()[1:])
    files = list(find_outputs(tones.pairs, tmp_path / "entry/DEV").values())
    assert {soundfile.info(file).subtype for file in files} == {"PCM_16"}
    loud = read_audio(tones.files[0])
    assert read_audio(files[0]) == pytest.approx(loud / abs(loud).max(), abs=1e-4)
    assert files[1].read_bytes() == tones.files[1].read_bytes()


def test_attacked_or_missing_audio_never_enters_an_entry(tones, tmp_path, realtse):
    submit = ("submit", "--data", tones.root, "--output", tones.out, "-o", tmp_path / "entry.zip")
    write_attacked(tmp_path / "tuned.wav", read_audio(tones.files[3]))
    shutil.copy(tmp_path / "tuned.wav", tones.files[3])
    assert f"{tones.files[3]}: was tuned to a metric" in realtse(*submit, status=1)
    tones.files[3].unlink()
    assert f"{tones.files[3]}: no such file" in realtse(*submit, status=1)
    assert not (tmp_path / "entry.zip").exists()
