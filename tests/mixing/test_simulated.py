from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.signal import welch

from espnet2_realtse.errors import InputError
from espnet2_realtse.mixing import MixingConfig
from espnet2_realtse.mixing.acoustics import Acoustics
from espnet2_realtse.mixing.blending import Blender
from espnet2_realtse.mixing.clips import Clip
from tests.mixing.material import PITCHES, band_power, decibels, hum, pitch_of, write_pool
from tests.signals import agreement_db

ALONE, TWO = [1], [0, 1]


def assert_uniform(values, low, high):
    assert low <= min(values) and max(values) <= high
    assert stats.kstest(values, stats.uniform(low, high - low).cdf).pvalue > 0.001


def assert_share(flags, probability):
    assert stats.binomtest(sum(flags), len(flags), probability).pvalue > 0.001


def test_defaults_draw_table_one(draw):
    examples = draw(400, dry=False)
    drawn = [example.drawn for example in examples]
    assert {(len(e.mixture), e.mixture.dtype.name, e.enrollment.dtype.name) for e in examples} == {
        (48000, "float32", "float32")
    }
    counts = Counter(len(d["sources"]) for d in drawn)
    assert sorted(counts) == [2, 3, 4] and stats.chisquare(list(counts.values())).pvalue > 0.001
    assert_uniform([source["sir_db"] for d in drawn for source in d["sources"][1:]], -5, 10)
    assert_uniform([d["rt60"] for d in drawn], 0.1, 0.7)
    assert_uniform([d["gain_db"] for d in drawn], -12, 0)
    assert_share(["noise" in d for d in drawn], 0.6)
    assert_uniform([d["snr_db"] for d in drawn if "noise" in d], -5, 25)
    assert max(np.abs(e.mixture).max() for e in examples) <= 1.000001

    enrollments = [d["enrollment"] for d in drawn]
    assert_share(["rt60" in d for d in enrollments], 0.5)
    assert_share(["noise" in d for d in enrollments], 0.5)
    assert_share(["noise" in d and "noise" in d["enrollment"] for d in drawn], 0.3)
    assert_uniform([d["snr_db"] for d in enrollments if "noise" in d], 0, 20)
    assert all(d["rt60"] != d["enrollment"].get("rt60") for d in drawn)
    assert_uniform([len(e.enrollment) / 16000 for e in examples if e.drawn["speaker"] == "b-2"], 3, 15)


def test_the_audio_has_the_levels_that_were_drawn(draw):
    for example in draw(20):
        target, *others = example.drawn["sources"]
        assert pitch_of(example.target) == pytest.approx(PITCHES[target["speaker"]], abs=5)
        level = band_power(example.mixture, PITCHES[target["speaker"]])
        assert level == pytest.approx(np.mean(example.target**2), rel=0.02)
        for other in others:
            sir = 10 * np.log10(level / band_power(example.mixture, PITCHES[other["speaker"]]))
            assert sir == pytest.approx(other["sir_db"], abs=0.1)
        assert np.abs(example.mixture).max() == pytest.approx(
            0.9 * 10 ** (example.drawn["gain_db"] / 20), 0.01
        )


def test_the_target_is_the_reverberant_image_under_noise_at_the_drawn_ratio(draw):
    for example in draw(10, dry=False, speaker_weights=ALONE, mixture={"noise_probability": 1}):
        snr = decibels(example.target, example.mixture - example.target)
        assert snr == pytest.approx(example.drawn["snr_db"], abs=0.01)


@pytest.mark.parametrize(("target", "kept"), [("early", 800), ("direct", 40)])
def test_a_drier_target_holds_the_start_of_the_response(draw, sources, tmp_path, target, kept):
    click = np.zeros(8000, np.float32)
    click[1000] = 0.5
    speech = write_pool(tmp_path, {(speaker, n): click for speaker in "ab" for n in range(2)})
    settings = {"mixture": {"reverb_probability": 1}, "room": {"measured_probability": 1, "target": target}}
    (example,) = draw(
        1, sources=replace(sources, speech=speech), chunk_seconds=0.5, speaker_weights=ALONE, **settings
    )
    end = 1000 + 96 + kept  # the response's 1000 samples of lead are cut to 6 ms
    assert np.argmax(example.mixture) == 1096
    assert agreement_db(example.mixture[:end], example.target[:end]) > 80
    assert np.abs(example.target[end:]).max() < 1e-5 < np.abs(example.mixture[end:]).max() / 100


@pytest.mark.parametrize("route", ["simulated", "conversation"])
def test_the_enrollment_is_other_speech_of_the_target_at_the_same_speed(draw, route):
    factors = [0.9, 1, 1.1]
    examples = draw(60, route, speed_factors=factors, enrollment={"seconds": [4, 4]})
    for example in examples:
        drawn = example.drawn
        pitch = PITCHES[drawn["speaker"]] * drawn["speed"]
        assert pitch_of(example.target) == pytest.approx(pitch, abs=8)
        assert pitch_of(example.enrollment) == pytest.approx(pitch, abs=8)
        assert len(example.enrollment) == 64000
        mixed = {cut.name for source in drawn["sources"] for cut in source["cuts"]}
        assert mixed.isdisjoint(cut.name for cut in drawn["enrollment"]["cuts"])
        assert len({source["speaker"] for source in drawn["sources"]}) == len(drawn["sources"])
        assert divmod(example.speaker, 3) == (
            list(PITCHES).index(drawn["speaker"]),
            factors.index(drawn["speed"]),
        )
    assert_share([s["speed"] == e.drawn["speed"] for e in examples for s in e.drawn["sources"][1:]], 1 / 3)


def test_interferers_can_share_the_change_of_the_enrolled_voice(draw):
    examples = draw(60, "simulated", speed_factors=[0.9, 1, 1.1], same_voice_probability=0.7)
    shared = [s["speed"] == e.drawn["speed"] for e in examples for s in e.drawn["sources"][1:]]
    assert_share(shared, 0.7 + 0.3 / 3)


@pytest.mark.parametrize("route", ["simulated", "conversation"])
def test_an_absent_target_is_silent_and_not_in_the_mixture(draw, route):
    examples = draw(100, route, absent_probability=0.3)
    assert_share([not example.target_present for example in examples], 0.3)
    for example in examples:
        pitch = PITCHES[example.drawn["speaker"]]
        heard = band_power(example.mixture, pitch) / np.mean(example.mixture**2) > 1e-3
        assert heard == example.target.any() == example.target_present
        assert pitch_of(example.enrollment) == pytest.approx(pitch, abs=5)


def test_speakers_are_drawn_evenly_or_by_amount_of_speech(draw):
    for sampling, share in (("uniform", 1 / 6), ("duration", 51 / 106)):
        examples = draw(150, speaker_sampling=sampling, speaker_weights=ALONE)
        assert_share([example.drawn["speaker"] == "b-2" for example in examples], share)


@pytest.mark.parametrize(("probability", "share"), [(0, 0.4), (0.5, 0.7), (1, 1)])
def test_interferers_from_the_same_corpus(draw, probability, share):
    examples = draw(100, speaker_weights=TWO, same_corpus_probability=probability)
    assert_share([len({s["speaker"][0] for s in e.drawn["sources"]}) == 1 for e in examples], share)


def test_noise_is_drawn_by_the_weight_of_its_corpus(draw):
    examples = draw(100, mixture={"noise_probability": 1}, noise_weights={"cafe": 4, "wind": 1})
    assert_share([example.drawn["noise"].startswith("cafe") for example in examples], 0.8)
    with pytest.raises(InputError, match="did you mean 'cafe'"):
        draw(1, mixture={"noise_probability": 1}, noise_weights={"caffe": 1})


def playing(wave):
    return np.abs(wave).reshape(-1, 160).max(axis=1) > 0


def test_sources_fill_the_chunk_unless_padded_or_partial(draw):
    assert all(playing(example.target).all() for example in draw(20, chunk_seconds=8))
    padded = {
        playing(example.target).sum() // 100 for example in draw(30, chunk_seconds=8, short_clips="pad")
    }
    assert padded == {2, 4, 5, 8}
    partial = [playing(example.target) for example in draw(60, partial_overlap_probability=1)]
    assert_uniform([frames.mean() for frames in partial], 0.3, 1)
    assert len({frames.argmax() for frames in partial}) > 30


def test_colouring_differs_between_target_and_enrollment(draw, sources, tmp_path):
    chord = hum(3, 500) + hum(3, 4000)
    speech = write_pool(tmp_path, {(speaker, n): chord for speaker in "ab" for n in range(2)})
    coloured = {"colour_probability": 1}
    examples = draw(60, sources=replace(sources, speech=speech), mixture=coloured, enrollment=coloured)
    ratios = [[band_power(w, 500) / band_power(w, 4000) for w in (e.target, e.enrollment)] for e in examples]
    tilts = 10 * np.log10(ratios)
    assert np.abs(tilts).max() < 12 and (tilts.std(axis=0) > 3).all()
    assert stats.pearsonr(*tilts.T).pvalue > 0.001


@pytest.mark.parametrize("word_times", [True, False])
def test_crops_go_where_the_speaker_talks(draw, sources, tmp_path, word_times):
    hiss = np.random.default_rng(0).normal(0, 1e-3, 16 * 16000).astype(np.float32)
    start, end = (13, 14) if word_times else (8, 16)
    hiss[start * 16000 : end * 16000] += hum(end - start, 700)
    speech = write_pool(tmp_path, {(speaker, n): hiss for speaker in "ab" for n in range(2)})
    if word_times:
        (speech / "words.ctm").write_text("".join(f"{s}-{n} 1 13 1 hello\n" for s in "ab" for n in range(2)))
    examples = draw(40, sources=replace(sources, speech=speech), speaker_weights=ALONE)
    spoken = [band_power(e.target, 700) / np.mean(e.target**2) > 0.5 for e in examples]
    assert np.mean(spoken) >= (1 if word_times else 0.9)


def test_silent_files_are_passed_over_and_only_silence_is_refused(draw, sources, tmp_path):
    clips = {(s, n): hum(3, 500) * (s != "c") for s in "abc" for n in range(2)}
    examples = draw(10, sources=replace(sources, speech=write_pool(tmp_path / "some", clips)))
    assert all(np.isfinite(example.mixture).all() and example.target.any() for example in examples)
    silent = write_pool(tmp_path / "all", {key: 0 * wave for key, wave in clips.items()})
    with pytest.raises(InputError, match=r"no usable audio .* [abc]-[01] is silent"):
        draw(1, sources=replace(sources, speech=silent))


def test_a_voice_has_one_colour_in_the_target_and_the_enrollment():
    config = MixingConfig(voice_colour_db=12)
    blender = Blender(config, Acoustics(config, None, None))
    rng, noise = np.random.default_rng(0), np.random.default_rng(1).normal(size=48000).astype(np.float32)
    clip = Clip("noise", ("",), 0, 3, reader=lambda *_: noise)
    voices = [blender.draw_voice(rng) for _ in range(2)]

    def colour(wave):
        decibels = 10 * np.log10(welch(wave, nperseg=64)[1][1:-1])
        return decibels - decibels.mean()

    target = colour(blender.place(iter([clip]), [(0, 48000)], 48000, rng, voices[0]).views[0])
    same, other = (colour(blender.enroll(iter([clip]), False, rng, voice)[0]) for voice in voices)
    assert np.abs(same - target).max() < 0.5 < 3 < np.abs(other - target).max()
