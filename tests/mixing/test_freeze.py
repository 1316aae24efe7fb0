from collections import Counter
from dataclasses import replace

import pytest

from espnet2_realtse.audio import read_audio
from espnet2_realtse.datadir import read_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import read_json
from espnet2_realtse.mixing import ROUTES, MixingConfig, freeze_pairs
from espnet2_realtse.pairs import read_pairs
from tests.mixing.material import PEOPLE, PITCHES, pitch_of


def test_validation_pairs_are_crops_with_the_target_present(sources, tmp_path):
    config = MixingConfig(routes=dict.fromkeys(ROUTES, 1), absent_probability=0.9, speed_factors=(0.8,))
    freeze_pairs(config, sources, tmp_path / "dev", 12, seed=0, whole_utterances=False)
    pairs = read_pairs(tmp_path / "dev")
    assert Counter(pair.dataset for pair in pairs) == dict.fromkeys(ROUTES, 3)
    for pair in pairs:
        target = read_audio(pair.target)
        assert pair.duration == 3 and len(target) == len(read_audio(pair.mixture)) == 48000
        assert pitch_of(target) == pytest.approx((PITCHES | PEOPLE)[pair.speaker], abs=8)
        assert pair.transcript is None and pair.activity and 0 <= pair.overlap_ratio <= 1


@pytest.mark.parametrize("route", ["simulated", "conversation", "real"])
def test_test_pairs_hold_a_whole_utterance_with_its_transcript(sources, tmp_path, route):
    config = MixingConfig(routes={route: 1}, partial_overlap_probability=1)
    freeze_pairs(config, sources, tmp_path / "test", 6, seed=0, whole_utterances=True)
    drawn, durations = read_json(tmp_path / "test" / "drawn.json"), read_table(sources.speech / "utt2dur")
    for pair in read_pairs(tmp_path / "test"):
        ((name, start, end),) = drawn[pair.id]["sources"][0]["cuts"]
        if route == "real":
            assert pair.transcript == f"{pair.speaker} from {start:g}" and end - start == 3
        else:
            assert pair.transcript == f"words of {name}" and (start, end) == (0, float(durations[name]))
        assert pair.activity[-1][1] - pair.activity[0][0] == pytest.approx(end - start, abs=0.15)


def test_pairs_are_reused_until_something_changes(sources, tmp_path):
    def written(config, sources=sources, count=2):
        freeze_pairs(config, sources, tmp_path / "dev", count, seed=0, whole_utterances=False)
        assert len(list((tmp_path / "dev" / "mixture").iterdir())) == count
        return (tmp_path / "dev" / "wav.scp").stat().st_mtime_ns

    first = written(MixingConfig())
    assert written(MixingConfig(examples_per_epoch=5, absent_probability=0.5)) == first
    changed = [written(MixingConfig(), count=3), written(MixingConfig(sir_db=(0, 0)))]
    changed.append(written(MixingConfig(sir_db=(0, 0)), replace(sources, mirror=None)))
    assert len({first, *changed}) == 4


def test_data_that_is_not_held_out_is_named(sources, tmp_path, caplog):
    speech_only = replace(sources, meetings=None, noise=None)
    freeze_pairs(MixingConfig(), speech_only, tmp_path / "dev", 2, seed=0, whole_utterances=False)
    assert {pair.dataset for pair in read_pairs(tmp_path / "dev")} == {"simulated"}
    assert "routes.real at 0" in caplog.text and "mixture.noise_probability at 0" in caplog.text
    with pytest.raises(InputError, match=r"held-out data, mixing\.routes\.real"):
        freeze_pairs(MixingConfig(routes={"real": 1}), speech_only, tmp_path / "dev", 2, 0, False)
