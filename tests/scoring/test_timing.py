import json

import numpy as np
import pytest

from espnet2_realtse.pairs import read_pairs
from espnet2_realtse.scoring import timing_scores
from espnet2_realtse.tables import write_rows


def test_official_values_from_the_annotation_files_on(shared, tmp_path):
    golden = json.loads((shared / "golden/timing.json").read_text())
    rows, records = [], {}
    for case in golden["cases"]:
        name = case["mixture_utterance"]
        rows.append(
            {
                "mixture_utterance": name,
                "enrolment_speakers_utterance": "e",
                "speaker": case["target_speaker"],
            }
        )
        span = {"overlap_start_time": case["mixture_start"], "overlap_end_time": case["mixture_end"]}
        records[name.partition("_mixture_")[0]] = [
            {"overlap_info": span, "overlap_segments": case["reference_segments"]}
        ]
    write_rows(tmp_path / "DEV/AMI_meta.csv", rows, list(rows[0]))
    (tmp_path / "DEV/json/AMI").mkdir(parents=True)
    (tmp_path / "DEV/json/AMI/overlap_records.json").write_text(json.dumps(records))
    f1 = []
    for pair, case in zip(read_pairs(tmp_path), golden["cases"], strict=True):
        scores, expected = (
            timing_scores(pair.activity, case["predicted_segments"], pair.duration),
            case["expected"],
        )
        frames = [expected[f"{kind}_frames"] for kind in ("tp", "fp", "fn")]
        assert [scores.hits, scores.false_alarms, scores.misses] == frames, case["id"]
        for name in ("precision", "recall", "f1"):
            assert getattr(scores, name) == pytest.approx(expected[name], abs=1e-9)
        f1.append(scores.f1)
    assert np.mean(f1) == pytest.approx(golden["aggregate"]["mean_f1"], abs=1e-9)


def test_the_collar_of_a_turn_outside_the_mixture_does_not_count():
    assert timing_scores([(-1, 0), (2, 3)], [(1.95, 3.05)], 4).f1 == 1
