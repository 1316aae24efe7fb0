from dataclasses import replace

import numpy as np
import pytest

from benchmarks.targets import TURN, real_meetings, recover, render, write_meetings
from espnet2_realtse.datadir import read_table, write_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.mixing import Mixer, MixingConfig
from espnet2_realtse.pretrained.recognizers import RecognizerSpec
from espnet2_realtse.targets import TargetsConfig, collect_targets, prepare_targets, projection
from espnet2_realtse.targets.wiener import project
from tests.signals import agreement_db

WIENER = {"kind": "wiener"}


def syllables(rng):
    """Bursts of noise, which unlike a hum have one clear delay."""
    return (rng.standard_normal(64000) * np.repeat(rng.random(32) < 0.6, 2000)).astype(np.float32)


def meetings(offsets):
    rng = np.random.default_rng(0)
    return [render([syllables(rng), syllables(rng)], offset, 112, rng) for offset in offsets]


def test_a_known_filter_is_found():
    rng = np.random.default_rng(0)
    close = np.pad(syllables(rng), 200)
    image = np.convolve(close, rng.standard_normal(160))[32 : 32 + len(close)].astype(np.float32)
    assert agreement_db(image, project(close, image, 160)) > 60
    assert not project(0 * close, image, 160).any()


def test_the_image_is_recovered_at_any_offset_under_a_competing_speaker(tmp_path):
    offsets = [-0.2, -0.037, 0, 0.081, 0.2]
    ratios, verdicts = recover(meetings(offsets), tmp_path)
    assert min(ratios) > 15
    for offset, (verdict, found, *_) in zip(offsets, map(str.split, verdicts), strict=True):
        assert verdict == "kept" and 0 < float(found) + offset < 0.022  # the sound's way to the microphone


def test_recovery_of_real_speech(shared, tmp_path):
    ratios, verdicts = recover(real_meetings(12, 112, shared / "corpus/speech/LibriSpeech/dev"), tmp_path)
    assert np.median(ratios) > 13 and min(ratios) > 7 and all(v.startswith("kept") for v in verdicts)


def test_a_wrong_dead_or_short_headset_gives_no_target(tmp_path):
    one, other = meetings([0, 0])
    headsets = other.headset, 0 * one.headset, one.headset[:100]
    _, verdicts = recover([one._replace(headset=headset) for headset in headsets], tmp_path)
    assert [verdict.split()[0] for verdict in verdicts] == ["no_clear_path"] * 3


def test_turns_are_kept_by_recognition_error_and_thresholds_reuse_the_work(tmp_path, monkeypatch):
    calls = []

    def recognize(clips, language):
        calls.extend(clips)
        return ["We meet on Monday morning."] * len(clips)

    monkeypatch.setattr(projection, "load_recognizer", lambda spec: recognize)
    monkeypatch.setattr(RecognizerSpec, "files", lambda spec: [])
    sources = write_meetings(tmp_path / "meetings", meetings([0] * 4))
    near = "WE MEET ON FRIDAY EVENING"
    write_table(sources.meetings / "text", {"m000": "WE MEET ON MONDAY MORNING", "m001": near, "m002": near})
    write_table(sources.meetings / "reco2corpus", {"m002": "chime6"})

    def kept(**settings):
        config = TargetsConfig.parse({"enhancer": WIENER, "projection": settings}, "test")
        prepare_targets(config, sources, tmp_path / "dump")
        folder = collect_targets(config, sources, tmp_path / "dump").projected
        return [key.split("/")[0] for key in read_table(folder / "segments")]

    assert kept() == ["m000", "m002", "m003"]
    assert kept(max_error=0.4) == ["m000", "m001", "m002", "m003"]
    assert len(calls) == 5  # m003 has no transcript, so its headset is recognised too


def test_the_far_field_route_trains_on_what_stage_two_wrote(tmp_path):
    (meeting,) = meetings([0.15])
    sources = write_meetings(tmp_path / "meetings", [meeting])
    config = TargetsConfig.parse({"enhancer": WIENER, "projection": {"recognizer": None}}, "test")
    prepare_targets(config, sources, tmp_path / "dump")
    mixing = MixingConfig(routes={"far_field": 1}, chunk_seconds=1)
    example = Mixer(mixing, collect_targets(config, sources, tmp_path / "dump"), seed=0).example(0, 0)
    (cut,) = example.drawn["sources"][0]["cuts"]
    crop = slice(round(cut.start * 16000), round(cut.end * 16000))
    gain = np.std(example.mixture) / np.std(meeting.far[crop])
    assert cut.end > TURN[0] and agreement_db(gain * meeting.image[crop], example.target) > 13

    (sources.meetings / "closetalk.scp").unlink()
    assert collect_targets(config, sources, tmp_path / "dump") == replace(sources, projected=None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mirror": True}, "mirror needs an 'enhancer'"),
        ({"cleaning": {}}, "cleaning needs an 'enhancer'"),
        ({"projection": {}, "enhancer": {"kind": "folder", "model": "x"}}, "ready-made folder"),
    ],
)
def test_a_part_without_its_enhancer_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        TargetsConfig.parse(settings, "test")
