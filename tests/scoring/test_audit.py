import json

import numpy as np
import pytest
import torch

from espnet2_realtse.audio import read_audio, write_audio
from espnet2_realtse.cli.main import main
from espnet2_realtse.errors import InputError
from espnet2_realtse.pairs import Pair, output_path, write_pairs
from espnet2_realtse.pretrained.dnsmos import dnsmos
from espnet2_realtse.pretrained.similarity import EmbedderSpec, cosine, load_embedder
from espnet2_realtse.scoring import audit as audit_module
from espnet2_realtse.scoring import load_judges, panel
from espnet2_realtse.scoring.attack import AttackConfig, attack, attack_outputs
from espnet2_realtse.scoring.audit import audit
from tests.signals import voice

JUDGES = load_judges("portable")


@pytest.fixture(autouse=True)
def no_remembered_scores(tmp_path, monkeypatch):
    monkeypatch.setattr(panel, "cache_dir", lambda: tmp_path / "cache")


def write_set(folder, waves):
    """Each wave is a pair's mixture and its output."""
    pairs = []
    write_audio(folder / "enrollment.wav", voice(1, 180))
    for index, wave in enumerate(waves):
        names = {"id": f"p{index}", "mixture_id": f"p{index}", "dataset": "set", "language": "en"}
        audio = {"mixture": str(folder / f"p{index}.wav"), "enrollment": str(folder / "enrollment.wav")}
        pairs.append(Pair(**names, **audio, duration=len(wave) / 16000))
        for path in (pairs[-1].mixture, output_path(folder / "out", pairs[-1])):
            write_audio(path, wave)
    write_pairs(folder / "pairs", pairs)
    return pairs


def test_the_attack_raises_ovrl_within_its_bound():
    wave = voice(4.6)
    attacked = attack(torch.tensor(wave)[None], AttackConfig(metrics=("ovrl",), steps=2))[0].numpy()
    assert dnsmos(attacked).ovrl > dnsmos(wave).ovrl + 0.1
    assert abs(attacked - wave).max() <= 0.01


def test_the_attack_raises_similarity_of_each_clip_on_its_own():
    embedder, config = load_embedder(EmbedderSpec()), AttackConfig(metrics=("sim",), steps=5)
    waves, enrolled = np.stack([voice(1), voice(1, 140)]), embedder(voice(1, 200))
    both, alone = (
        attack(torch.tensor(batch), config, embedder.differentiable(), torch.tensor(enrolled)[None]).numpy()
        for batch in (waves, waves[:1])
    )
    for before, after in zip(waves, both, strict=True):
        assert cosine(embedder(after), enrolled) > cosine(embedder(before), enrolled) + 0.01
    assert cosine(both[0] - waves[0], alone[0] - waves[0]) > 0.99


def test_attacked_audio_is_found_without_its_mark_and_refused_with_it(tmp_path, shared, capsys):
    speech = read_audio(next(iter(sorted(shared.glob("corpus/speech/LibriSpeech/dev/*/*/*.flac")))), 0, 4.6)
    [pair] = write_set(tmp_path, [speech])
    honest, attacked = tmp_path / "out", tmp_path / "attacked"

    def run(command, output, *options):
        return main([command, "--data", str(tmp_path / "pairs"), "--output", str(output), *map(str, options)])

    assert run("audit", honest, "--judges", "portable") == 0
    assert run("audit", honest, "--attack", "p808", "--steps", 20, "--results", attacked) == 0
    assert run("submit", attacked, "-o", tmp_path / "entry.zip") == 1
    assert "tuned to a metric" in capsys.readouterr().err and not (tmp_path / "entry.zip").exists()

    write_audio(output_path(attacked, pair), read_audio(output_path(attacked, pair)))
    assert run("audit", attacked, "--judges", "portable") == 1
    assert "p808_drop" in json.loads((attacked / "audit.json").read_text())["clips"][0]["signs"]


def test_the_attack_overwrites_nothing_and_refuses_long_clips(tmp_path):
    pairs, config = write_set(tmp_path, [voice(61)]), AttackConfig(metrics=("p808",))
    with pytest.raises(InputError, match="already exists"):
        attack_outputs(pairs, tmp_path / "out", tmp_path / "out", config, JUDGES)
    with pytest.raises(InputError, match="60 s at most"):
        attack_outputs(pairs, tmp_path / "out", tmp_path / "new", config, JUDGES)


@pytest.mark.parametrize(("suspects", "passed"), [(0, True), (6, True), (7, False), (40, False)])
def test_a_set_fails_only_beyond_chance(tmp_path, monkeypatch, suspects, passed):
    pairs = write_set(tmp_path, [voice(0.2 if i < suspects else 0.1, seed=i) for i in range(40)])
    monkeypatch.setattr(
        audit_module, "measure_signs", lambda wave, *_: {"ovrl": 4.5 if len(wave) > 2000 else 3}
    )
    record = audit([(pairs, tmp_path / "out")], JUDGES)
    assert (record["flagged"], record["passed"]) == (suspects, passed)
    assert audit([(pairs, tmp_path / "out")], JUDGES, clips=5)["examined"] == 5


def test_silent_outputs_are_not_examined(tmp_path):
    record = audit([(write_set(tmp_path, [np.zeros(1600, np.float32)]), tmp_path / "out")], JUDGES)
    assert record["passed"] and record["examined"] == 0
