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


def test_the_same_seed_gives_the_same_files_and_a_failure_loses_none(sources, tmp_path):
    def written(count, sources=sources):
        freeze_pairs(MixingConfig(), sources, tmp_path / "dev", count, seed=0, whole_utterances=False)
        return {path: path.read_bytes() for path in (tmp_path / "dev").rglob("*.wav")}

    first = written(2)
    assert len(written(4)) == 12 and written(2) == first
    with pytest.raises(InputError, match="there are no meetings"):
        written(2, replace(sources, meetings=None))
    assert all(path.read_bytes() == content for path, content in first.items())
