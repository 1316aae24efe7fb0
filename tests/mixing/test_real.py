from dataclasses import replace

import numpy as np
import pytest
import soundfile

from espnet2_realtse.audio import read_audio
from espnet2_realtse.errors import InputError
from tests.mixing.material import PEOPLE, TURNS, band_power, decibels, hum, pitch_of, write_meetings
from tests.signals import agreement_db


def meeting(cut):
    return cut.name.split("_")[0]


def overlap(cut, start, end):
    return min(cut.end, end) - max(cut.start, start) > 1e-3


def hiss(wave):
    return band_power(wave, 6000) / np.mean(wave**2)


def test_sources_come_from_one_recording_where_nobody_else_speaks(draw):
    for example in draw(60, "real", dry=False):
        assert not example.simulated and example.speaker == -1 and len(example.mixture) == 48000
        assert not {"noise", "rt60"} & (example.drawn.keys() | example.drawn["enrollment"].keys())
        assert abs(example.mixture.mean()) < 0.01  # the second channel is all offset
        target, *others = example.drawn["sources"]
        assert others
        for source in (target, *others):
            taken = [turn[1:] for turn in TURNS if turn[0] != source["speaker"]] + [(17, 19)]
            assert {cut.name for cut in source["cuts"]} == {example.drawn["recording"]}
            assert not any(overlap(cut, *stretch) for cut in source["cuts"] for stretch in taken)
        level = band_power(example.mixture, PEOPLE[target["speaker"]])
        for other in others:
            sir = 10 * np.log10(level / band_power(example.mixture, PEOPLE[other["speaker"]]))
            assert sir == pytest.approx(other["sir_db"], abs=0.2)


def test_the_mixture_holds_the_noisy_target_and_the_mirror_gives_the_rest(draw, sources):
    for example in draw(10, "real", speaker_weights=[1]):
        assert example.has_cleaned and np.array_equal(example.mixture, example.target)
        assert 25 < agreement_db(example.target, example.cleaned_target) < 35
        assert max(hiss(example.cleaned_target), hiss(example.enrollment)) < hiss(example.target) / 100
    (example,) = draw(1, "real", sources=replace(sources, mirror=None))
    assert not example.has_cleaned and np.array_equal(example.cleaned_target, example.target)


@pytest.mark.parametrize("route", ["real", "far_field"])
def test_enrollments_cross_meetings_where_ids_are_global_and_never_overlap_the_mixture(draw, route):
    crossed = {person: [] for person in PEOPLE}
    for example in draw(240, route):
        drawn = example.drawn
        assert pitch_of(example.enrollment) == pytest.approx(PEOPLE[drawn["speaker"]], abs=5)
        mixed = [cut for source in drawn["sources"] for cut in source["cuts"]]
        for cut in drawn["enrollment"]["cuts"]:
            assert (meeting(cut) != meeting(mixed[0])) == drawn["enrollment"]["cross_meeting"]
            assert not any(meeting(cut) == meeting(other) and overlap(cut, *other[1:]) for other in mixed)
        crossed[drawn["speaker"]].append(drawn["enrollment"]["cross_meeting"])
    assert np.mean(crossed["ann"] + crossed["bob"]) == pytest.approx(0.5, abs=0.1)
    assert crossed["cy"] and not any(crossed["cy"])


@pytest.mark.parametrize("route", ["real", "far_field"])
def test_an_absent_person_is_not_heard(draw, route):
    for example in draw(20, route, absent_probability=1):
        assert not (example.target_present or example.target.any() or example.cleaned_target.any())
        levels = {person: band_power(example.mixture, pitch) for person, pitch in PEOPLE.items()}
        assert levels[example.drawn["speaker"]] < max(levels.values()) / 1000


def test_far_field_crops_are_the_recording_with_a_target_that_lacks_no_turn(draw, sources):
    overlapped = 0
    for example in draw(60, "far_field", chunk_seconds=8):
        (cut,), pitch = example.drawn["sources"][0]["cuts"], PEOPLE[example.drawn["speaker"]]
        assert len(example.mixture) == len(example.target) == 128000 and not overlap(cut, 17, 19)
        heard = read_audio(sources.meetings / "audio" / f"{cut.name}.wav", cut.start, cut.end, channel=0)
        assert np.corrcoef(heard, example.mixture[: len(heard)])[0, 1] > 0.99
        assert decibels(example.target, example.mixture) > -30
        assert band_power(example.mixture - example.target, pitch) < band_power(example.target, pitch) / 100
        overlapped += len(example.drawn["sources"]) > 1
    assert overlapped > 20


@pytest.mark.parametrize("route", ["real", "far_field"])
def test_only_crops_are_decoded(draw, route, monkeypatch):
    counts, read = [], soundfile.SoundFile.read
    monkeypatch.setattr(
        soundfile.SoundFile, "read", lambda f, n, *a, **k: counts.append(n) or read(f, n, *a, **k)
    )
    draw(10, route, enrollment={"seconds": [3, 3]})
    assert min(counts) > 0 and max(counts) <= 48000


def test_one_long_turn_each_is_enough_and_a_monologue_is_refused(draw, sources, tmp_path):
    wave = {"talk": np.append(hum(5, 500), hum(5, 1100))}
    dialogue = write_meetings(tmp_path / "two", wave, [("ann", 0, 5), ("bob", 5, 10)])
    for example in draw(5, "real", sources=replace(sources, meetings=dialogue)):
        (enrolled,), (mixed,) = example.drawn["enrollment"]["cuts"], example.drawn["sources"][0]["cuts"]
        assert not overlap(enrolled, *mixed[1:])
    monologue = write_meetings(tmp_path / "one", wave, [("ann", 0, 10)])
    with pytest.raises(InputError, match="the real route needs a recording in which two people"):
        draw(1, "real", sources=replace(sources, meetings=monologue))
