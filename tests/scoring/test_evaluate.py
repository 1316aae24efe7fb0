import shutil
from dataclasses import replace

import numpy as np
import pytest

from espnet2_realtse.audio import read_audio, write_audio
from espnet2_realtse.datadir import write_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.pairs import MAPPING
from espnet2_realtse.scoring import panel, score, score_pairs
from espnet2_realtse.scoring.outputs import find_outputs


def test_the_right_voice_beats_the_mixture_on_every_metric(tones):
    perfect, unprocessed = (score_pairs(tones.pairs, out, tones.judges) for out in (tones.out, None))
    for ours, mixture in zip(perfect, unprocessed, strict=True):
        assert (ours["ter"], mixture["ter"], mixture["level"]) == (0, 1, 0)
        assert all(ours[name] > mixture[name] for name in ("precision", "f1", "sim", "p808"))


def test_si_sdr_improvement_and_pairs_made_worse(tones, tmp_path):
    pairs = [
        replace(p, target=str(shutil.copy(f, tmp_path)))
        for p, f in zip(tones.pairs, tones.files, strict=True)
    ]
    mixture = read_audio(pairs[0].mixture)
    first, second = map(read_audio, tones.files[:2])
    write_audio(tones.files[0], first + 0.1 * second)
    write_audio(tones.files[1], first)
    write_audio(tones.files[2], np.zeros_like(mixture))
    write_audio(pairs[3].target, np.zeros_like(mixture))
    better, wrong, silent, absent, *_ = score_pairs(pairs, tones.out, tones.judges)
    assert better["si_sdri"] == pytest.approx(20, abs=0.01)
    assert [row["worse"] for row in (better, wrong, silent)] == [0, 1, 1] and "si_sdri" not in absent
    assert {
        (row.get("si_sdri", 0), row.get("worse", 0)) for row in score_pairs(pairs, None, tones.judges)
    } == {(0, 0)}


def test_each_sound_is_judged_once_and_a_changed_file_again(tones):
    for job in range(5):
        score(tones.pairs, tones.out, tones.judges, job, 5)
    assert tones.heard == {"recognizer": 9, "activity": 9, "quality": 9, "similarity": 11}
    tones.heard.clear()
    moved = shutil.move(tones.out, tones.out.with_name("moved"))
    before = score_pairs(tones.pairs, moved, tones.judges)
    assert not tones.heard
    path = find_outputs(tones.pairs, moved)[tones.pairs[0].id]
    write_audio(path, read_audio(path)[::-1])
    after = score_pairs(tones.pairs, moved, tones.judges)
    assert set(tones.heard.values()) == {1} and after[0] != before[0] and after[1:] == before[1:]


def test_other_weights_do_not_get_the_cached_verdicts(tones, tmp_path, monkeypatch):
    weights = tmp_path / "weights"
    monkeypatch.setattr(
        panel, "fetch_judges", lambda j, pairs: {spec: [weights] for *_, spec in j.needed(pairs)}
    )
    for content in ("one", "other"):
        weights.write_text(content)
        score_pairs(tones.pairs, tones.out, tones.judges)
    assert tones.heard["recognizer"] == 12


def test_threads_and_a_damaged_cache_change_nothing(tones, tmp_path):
    expected = score_pairs(tones.pairs, tones.out, tones.judges)
    for path in (tmp_path / "cache").rglob("*.json"):
        path.write_text("")
    assert score_pairs(tones.pairs, tones.out, tones.judges, workers=3) == expected


def test_without_references_or_a_judge_the_other_figures_remain(tones):
    blind = [replace(pair, transcript=None, activity=None) for pair in tones.pairs]
    row = score_pairs(blind, tones.out, tones.judges.model_copy(update={"quality": False}))[0]
    assert "sim" in row and not {"ter", "f1", "p808"} & row.keys() and set(tones.heard) == {"similarity"}


def test_a_copied_folder_is_scored_rather_than_the_one_that_its_mapping_names(tones):
    copy = shutil.copytree(tones.out, tones.out.with_name("copy"))
    assert all(path.is_relative_to(copy) for path in find_outputs(tones.pairs, copy).values())
    next(copy.glob("AMI/wav/*")).unlink()
    with pytest.raises(InputError, match="1 fault"):
        find_outputs(tones.pairs, copy)


def test_a_flat_folder_and_espnets_own_table_are_found(tones, tmp_path):
    expected = {pair.id: path for pair, path in zip(tones.pairs, tones.files, strict=True)}
    write_table(tmp_path / "espnet/spk1.scp", expected)
    assert find_outputs(tones.pairs, tones.out / "AMI/wav") == expected
    assert find_outputs(tones.pairs, tmp_path / "espnet") == expected


def test_a_perfect_system_may_give_one_utterance_for_two_mixtures(tones):
    shutil.copy(tones.files[0], tones.files[2])
    pairs = [tones.pairs[0], replace(tones.pairs[2], transcript=tones.pairs[0].transcript)]
    assert len(find_outputs(pairs, tones.out)) == 2


def test_one_file_cannot_serve_two_pairs(tones, tmp_path):
    lines = [f"{pair.id},{tones.files[0]}" for pair in tones.pairs[:2]]
    (tmp_path / "AMI").mkdir()
    (tmp_path / "AMI" / MAPPING).write_text("\n".join(["utterance,path", *lines]))
    with pytest.raises(InputError, match="is listed for both"):
        find_outputs(tones.pairs[:2], tmp_path)
