"""One test for each way in which the official scorer goes wrong. For its probe, see test_latency."""

import shutil
import socket
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from espnet2_realtse import transcripts
from espnet2_realtse.audio import read_audio, write_audio
from espnet2_realtse.errors import InputError
from espnet2_realtse.pairs import MAPPING, read_pairs
from espnet2_realtse.scoring import EvaluationSet, load_judges, panel, score_pairs, write_results
from espnet2_realtse.scoring.panel import _quality as real_quality
from espnet2_realtse.scoring.statistics import estimate
from tests.judging import make_realt, say
from tests.signals import voice


def rows(tones):
    return score_pairs(read_pairs(tones.root), tones.out, tones.judges)


def results(tones):
    return write_results(tones.out, [EvaluationSet("DEV", tones.pairs, {"ours": tones.out})], tones.judges)


def refusal(tones):
    with pytest.raises(InputError) as error:
        results(tones)
    assert not tones.heard and not (tones.out / "scores.json").exists()
    return str(error.value)


def edit(path, change):
    path.write_bytes(change(path.read_text()).encode())


def test_a_bad_pair_left_out_of_the_mapping(tones):
    edit(tones.out / "AMI" / MAPPING, lambda text: "".join(text.splitlines(True)[:-1]))
    assert f"{tones.pairs[-1].id} is not listed" in refusal(tones)


def test_a_good_pair_listed_three_times(tones):
    edit(tones.out / "AMI" / MAPPING, lambda text: text + text.splitlines(True)[1] * 2)
    assert f"{tones.pairs[0].id} is listed 3 times" in refusal(tones)


def test_a_good_output_copied_over_a_bad_one(tones):
    shutil.copy(tones.files[0], tones.files[2])
    assert f"{tones.files[2]}: is a copy" in refusal(tones)


def test_a_whole_dataset_absent(tones):
    tones.pairs = make_realt(tones.root, tones.out, mixtures=1, dataset="DipCo")
    shutil.rmtree(tones.out / "DipCo")
    message = refusal(tones)
    assert "2 faults" in message and all(pair.id in message for pair in tones.pairs[-2:])


def test_noise_after_the_official_windows_lowers_the_full_figure():
    clean = voice(19.5)
    noisy = clean.copy()
    noisy[240160:] = 0.2 * np.random.default_rng(0).standard_normal(len(clean) - 240160)
    before, after = real_quality(clean), real_quality(noisy)
    assert after["ovrl"] == pytest.approx(before["ovrl"], abs=1e-3)
    assert after["ovrl_full"] < before["ovrl_full"] - 0.1


def test_an_all_zero_output_gets_the_worst_of_each_score(tones):
    write_audio(tones.files[0], np.zeros(32000, "f4"))
    row = rows(tones)[0]
    assert [row[name] for name in ("ovrl", "p808", "p808_full", "sim", "f1", "ter")] == [1, 1, 1, 0, 0, 1]
    assert "ours: 1 of the outputs are silent" in results(tones)


def test_silence_does_not_beat_a_talkative_output_on_the_capped_ter(tones):
    write_audio(tones.files[0], say(["cat", "dog", "bird", "cat"]))
    assert [rows(tones)[0][name] for name in ("ter", "ter_capped")] == [2, 1]


def test_an_output_that_is_always_on_shows_in_the_precision(tones):
    write_audio(tones.files[0], say(["red"] * 4))
    row = rows(tones)[0]
    assert (row["recall"], row["precision"]) == (1, 105 / 200)
    header = next(line for line in results(tones).splitlines() if "System" in line)
    assert {"P", "R", "F1"} <= set(header.split())


def test_a_lowered_level_is_shown_and_faint_leakage_is_not_audible(tones):
    loud = rows(tones)[0]
    write_audio(tones.files[0], read_audio(tones.files[0]) * 10 ** (-30 / 20))
    faint = rows(tones)[0]
    assert faint["level"] == pytest.approx(loud["level"] - 30, abs=0.05)
    assert (faint["f1"], faint["f1_audible"], loud["f1_audible"]) == (loud["f1"], 0, loud["f1"])
    assert "ours: 1 of the outputs lie 25 dB or more below" in results(tones)


BROKEN = {
    "no such file": lambda path: path.unlink(),
    "truncated, damaged or not audio": lambda path: path.write_bytes(b""),
    "has 0 samples": lambda path: write_audio(path, voice(0)),
    "has 100 samples": lambda path: write_audio(path, voice(1)[:100]),
    "has 31999 samples": lambda path: write_audio(path, voice(2)[1:]),
    "has 48000 samples": lambda path: write_audio(path, voice(3)),
    "is at 8000 Hz": lambda path: write_audio(path, voice(2, rate=8000), 8000),
    "has 2 channels": lambda path: write_audio(path, np.stack([voice(2)] * 2, 1)),
    "holds NaN": lambda path: soundfile.write(path, np.append(voice(2)[1:], np.nan), 16000, "FLOAT"),
}


def test_every_broken_file_is_listed_before_any_is_scored(tones):
    tones.pairs = make_realt(tones.root, tones.out, mixtures=2, dataset="DipCo")
    files = dict(zip(BROKEN, sorted(tones.out.glob("*/wav/*.wav")), strict=False))
    for cause, path in files.items():
        BROKEN[cause](path)
    message = refusal(tones)
    assert "9 faults" in message
    assert [cause for cause, path in files.items() if f"{path}: {cause}" not in message] == []


def test_a_byte_order_mark_and_windows_line_ends_are_harmless(tones):
    expected = rows(tones)
    for path in (tones.root / "DEV/AMI_meta.csv", tones.out / "AMI" / MAPPING):
        edit(path, lambda text: "\ufeff" + text.replace("\n", "\r\n"))
    assert rows(tones) == expected


def test_empty_and_null_references_and_a_hypothesis_of_na(tones, monkeypatch):
    meta = tones.root / "DEV/AMI_meta.csv"
    header, *lines = meta.read_text().splitlines()
    texts = ["", "null", "na"]
    meta.write_text(
        "\n".join([header, *(f"{a.rpartition(',')[0]},{b}" for a, b in zip(lines, texts, strict=False))])
    )
    monkeypatch.setattr(panel, "load_recognizer", lambda spec: lambda waves, language: ["NA"] * len(waves))
    assert [row["ter"] for row in rows(tones)] == [None, 1, 0]
    assert [estimate(rows(tones))[name]["count"] for name in ("ter", "f1")] == [2, 3]


@pytest.mark.parametrize("spelling", ['"007"', "7"])
def test_an_all_digit_speaker_id(tones, spelling):
    edit(tones.root / "DEV/json/AMI/overlap_records.json", lambda text: text.replace('"007"', spelling))
    assert rows(tones)[0]["f1"] > 0.97


def test_a_backup_of_the_meta_file_doubles_nothing(tones):
    shutil.copy(tones.root / "DEV/AMI_meta.csv", tones.root / "DEV/AMI_meta.backup.csv")
    assert len(rows(tones)) == 6
    shutil.copy(tones.root / "DEV/AMI_meta.csv", tones.root / "DEV/old_AMI_meta.csv")
    with pytest.raises(InputError, match="listed already"):
        rows(tones)


def test_relative_paths_mean_the_same_to_every_metric_from_any_folder(tones, monkeypatch):
    expected = rows(tones)
    (tones.out / "AMI/wav").rename(tones.out / "AMI/audio")
    edit(tones.out / "AMI" / MAPPING, lambda text: text.replace(f"{tones.out}/AMI/wav", "audio"))
    monkeypatch.chdir(tones.root)
    assert rows(tones) == expected


def test_unseen_datasets_are_scored_and_by_the_models_of_their_language(tones):
    pairs = make_realt(tones.root / "2", tones.out, mixtures=1, dataset="unseen_CN", language="")
    assert [row["ter"] for row in score_pairs(pairs, tones.out, tones.judges)] == [0, 0]
    models = {role: spec.model for role, _, spec in load_judges("official").needed(pairs)}
    assert "zh-hans" in models["recognizer"] and "cnceleb" in models["similarity"]


def test_a_float_wav_scores_as_its_16_bit_form(tones):
    expected = rows(tones)
    write_audio(tones.files[0], read_audio(tones.files[0]), subtype="FLOAT")
    assert rows(tones) == expected


def test_the_overall_ter_is_printed(tones):
    lines = [line.replace(" ", "") for line in results(tones).splitlines()]
    assert any(line.startswith("|ours|0.000|") for line in lines) and "nan" not in "".join(lines)


def test_chinese_is_split_into_characters():
    assert transcripts.token_error_rate("今天天气很好", "今天天气真好", "zh").ter == 1 / 6


def test_the_normaliser_needs_no_network(monkeypatch):
    monkeypatch.delattr(socket, "socket")
    transcripts._normalizer.cache_clear()
    assert transcripts.tokens("Colour", "en") == ["color"]


def test_a_perfect_transcript_scores_zero_once_both_sides_are_normalised(tones, monkeypatch):
    text = "cause it is kinda late"
    monkeypatch.setattr(panel, "load_recognizer", lambda spec: lambda waves, language: [text] * len(waves))
    official = replace(tones.pairs[0], transcript=text)
    raw = replace(tones.pairs[1], transcript=text.upper(), transcript_is_normalized=False)
    scored = score_pairs([official, raw], tones.out, tones.judges)
    assert [(row["ter"], row["ter_normalized"]) for row in scored] == [(0.6, 0), (0, 0)]
