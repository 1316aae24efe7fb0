import os
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
import torch
import yaml

from espnet2_realtse import ExtractSpeech
from espnet2_realtse.errors import InputError
from espnet2_realtse.inference.fusion import fuse
from espnet2_realtse.pretrained.enhancers import load_enhancer
from tests.inference.tiny import (
    ENROLLMENT,
    MIXTURE,
    MODELS,
    SWIFTNET,
    Gain,
    as_in_validation,
    extractor,
    tiny_model,
    write_experiment,
)
from tests.parity import read_case, write_folder
from tests.signals import agreement_db, voice


@pytest.mark.parametrize("kind", MODELS)
def test_output_equals_validations_and_silence_stays_silent(kind):
    model = tiny_model(kind)
    extract = extractor(model)
    for length in (len(MIXTURE), 2048, 1):
        speech = extract(MIXTURE[-length:], ENROLLMENT)
        assert speech.dtype == np.float32
        assert agreement_db(as_in_validation(model, MIXTURE[-length:]), speech) > 80
    for length in (0, 3000):
        assert extract(np.zeros(length), ENROLLMENT).tolist() == [0] * length


@pytest.mark.parametrize("block_size", [None, 160])
@pytest.mark.parametrize("rate", [8000, 11025, 44100, 96000])
def test_output_has_the_mixtures_rate_length_and_timing(rate, block_size):
    extract, mixture = extractor(Gain(block_size=block_size)), voice(1.3, rate=rate)[:-7]
    speech = extract(mixture, ENROLLMENT, rate, enrollment_fs=16000)
    assert agreement_db(mixture / 2, speech) > 25  # the noise above 8 kHz is lost
    assert [len(extract(mixture[:n], ENROLLMENT, rate, enrollment_fs=16000)) for n in (1, 2, 5)] == [1, 2, 5]


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        ("a.wav", "PCM_U8"),
        ("a.WAV", "PCM_24"),
        ("a.wav", "DOUBLE"),
        ("a.flac", None),
        ("a.mp3", None),
        ("a.ogg", None),
    ],
)
def test_files_of_every_format(tmp_path, name, subtype):
    left = soxr.resample(MIXTURE, 16000, 44100)
    soundfile.write(tmp_path / name, np.stack([left, left / 2], 1), 44100, subtype)
    soundfile.write(tmp_path / "e.wav", ENROLLMENT, 8000)
    extract = extractor(Gain())
    assert agreement_db(0.375 * left, extract(tmp_path / name, str(tmp_path / "e.wav"))) > 15
    assert agreement_db(0.25 * left, extract(tmp_path / name, tmp_path / "e.wav", channel=1)) > 15


def test_an_mp3_of_which_only_the_start_would_be_read_is_refused(tmp_path):
    loud_then_quiet = np.concatenate(
        [np.random.default_rng(0).uniform(-0.5, 0.5, 16000), np.zeros(30 * 16000)]
    )
    soundfile.write(tmp_path / "a.mp3", loud_then_quiet, 16000)
    content = (tmp_path / "a.mp3").read_bytes()
    (tmp_path / "a.mp3").write_bytes(content[content.index(content[:2], 200) :])  # without the header frame
    with pytest.raises(InputError, match="no header that gives its length"):
        extractor(Gain())(tmp_path / "a.mp3", ENROLLMENT)


def test_arrays_of_every_kind():
    extract = extractor(Gain())
    stereo = np.stack([MIXTURE, MIXTURE])
    forms = [stereo, stereo.T, stereo[:1], torch.from_numpy(stereo), MIXTURE.tolist(), MIXTURE.astype(float)]
    forms += [(MIXTURE * 2**15).astype(np.int16), (MIXTURE * 2**31).astype(np.int32)]
    for form in [*forms, np.rint(MIXTURE * 128 + 128).astype(np.uint8)]:
        assert agreement_db(MIXTURE / 2, extract(form, ENROLLMENT)) > 30


def test_an_enrollment_is_audio_a_time_range_a_list_or_a_voice():
    model = Gain()
    extract = extractor(model)
    for given, heard in [
        ([ENROLLMENT[:4000], ENROLLMENT[4000:]], ENROLLMENT),
        ((0.25, 1), MIXTURE[4000:]),
        ([(0, 0.25), ENROLLMENT], np.concatenate([MIXTURE[:4000], ENROLLMENT])),
    ]:
        extract(MIXTURE, given)
        assert np.array_equal(model.heard, heard)
    heard = extract.enroll(ENROLLMENT)
    assert np.array_equal(extract(MIXTURE, heard), extract(MIXTURE, ENROLLMENT))
    with pytest.raises(InputError, match="another model"):
        extractor(model)(MIXTURE, heard)


def test_a_long_enrollment_is_cut_to_its_first_sounding_minute():
    model = Gain()
    endless = np.concatenate([np.zeros(90 * 16000, np.float32), np.tile(ENROLLMENT, 61), [np.nan]])
    extractor(model).enroll(endless)
    assert np.array_equal(model.heard, np.tile(ENROLLMENT, 60))
    extractor(model).enroll([endless] * 3)
    assert len(model.heard) == 60 * 16000


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mixture": "none.wav"}, "none.wav: no such file"),
        ({"mixture": "."}, "is a folder"),
        ({"mixture": np.append(MIXTURE, np.nan)}, "mixture: holds NaN"),
        ({"mixture": MIXTURE * 1e30}, "mixture: has samples of"),
        ({"mixture": np.zeros((2, 2, 2))}, "mixture: has shape"),
        ({"mixture": None}, "mixture: holds object values"),
        ({"mixture": np.broadcast_to(0.0, 25 * 3600 * 16000)}, "lasts 25.0 hours; the limit is 24"),
        ({"fs": 16}, "mixture: has a rate of 16 Hz"),
        ({"channel": 1}, "mixture: has no channel 1"),
        ({"enrollment": np.zeros(0)}, "enrollment is empty"),
        ({"enrollment": []}, "enrollment lasts 0.00 s"),
        ({"enrollment": np.full(16000, 0.1)}, "enrollment is silent"),
        ({"enrollment": ENROLLMENT[:1600]}, "lasts 0.10 s; it needs 0.5"),
        ({"enrollment": (0.5, 3)}, "mixture from 0.5 to 3 s: not a time range"),
    ],
)
def test_bad_input_gets_one_line(changes, message):
    with pytest.raises(InputError, match=message) as error:
        extractor(Gain())(**{"mixture": MIXTURE, "enrollment": ENROLLMENT} | changes)
    assert "\n" not in str(error.value)


def test_a_model_that_gives_nan_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="gave NaN"):
        extractor(Gain(np.nan)).to_file(MIXTURE, ENROLLMENT, tmp_path / "out.wav")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("block_size", [None, 160])
def test_memory_does_not_grow_with_the_length(tmp_path, block_size):
    extract, peaks = extractor(Gain(block_size=block_size)), []
    for minutes in (2, 20):
        mixture = np.broadcast_to(np.float32(0.1), minutes * 60 * 16000)
        tracemalloc.start()
        extract.to_file(mixture, ENROLLMENT, tmp_path / f"{minutes}.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert soundfile.info(tmp_path / f"{minutes}.wav").frames == len(mixture)
    assert peaks[1] < 1.5 * peaks[0]


def test_every_form_of_a_model_loads(tmp_path):
    exp = write_experiment(tmp_path / "exp")
    (exp / "3epoch.pth").write_bytes(
        (write_experiment(tmp_path / "other", seed=1) / "model.pth").read_bytes()
    )
    for model, seed in ((exp, 0), (str(exp / "model.pth"), 0), (exp / "3epoch.pth", 1)):
        speech = ExtractSpeech.from_pretrained(model, precision="float32")(MIXTURE, ENROLLMENT)
        assert agreement_db(as_in_validation(tiny_model(seed=seed)), speech) > 80


def test_a_wesep_folder_gives_the_official_output(shared, tmp_path):
    config, tensors, arrays = read_case(shared, "wesep_spk_emb_causal")
    write_folder(tmp_path, config, {"models": [tensors]})
    extract = ExtractSpeech.from_pretrained(tmp_path, precision="float32")
    assert agreement_db(arrays["output"], extract(arrays["mixture"], arrays["enrolment"])) > 60


def test_a_wrong_model_or_option_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_experiment(tmp_path / "exp")
    for options, message in [
        ({"model": "exp/typo"}, "exp/typo: no such model"),
        ({"model": "packs/typo.zip"}, "typo.zip: no such model"),
        ({"model": "exp/config.yaml"}, "not a model"),
        ({"model": "exp", "device": "gpu"}, "device 'gpu'"),
        ({"model": "exp", "threads": 0}, "threads: must be 1"),
        ({"model": "exp", "window": 0.1}, "window: must be"),
        ({"model": "exp", "precision": "float"}, "unknown precision"),
    ]:
        with pytest.raises(InputError, match=message):
            ExtractSpeech.from_pretrained(**options)


def test_building_and_running_leave_the_process_as_it_was(tmp_path):
    (tmp_path / "c.yaml").write_text(yaml.safe_dump({"extractor": "swiftnet", "extractor_conf": SWIFTNET}))
    threads, random, environment = torch.get_num_threads(), torch.get_rng_state(), dict(os.environ)
    one, other = (ExtractSpeech.from_config(tmp_path / "c.yaml", threads=threads + 1) for _ in range(2))
    assert one.identity() == other.identity()
    seen = []
    one.model.conditioner.encoder.first.register_forward_hook(lambda *_: seen.append(torch.get_num_threads()))
    one(MIXTURE, ENROLLMENT)
    assert seen == [threads + 1] and torch.get_num_threads() == threads
    assert torch.equal(random, torch.get_rng_state()) and environment == dict(os.environ)


def test_fusion_comes_from_settings_or_a_file(tmp_path):
    exp, settings = write_experiment(tmp_path / "exp"), {"enhancer": {"kind": "wiener"}, "w": 0.7}
    (tmp_path / "fusion.yaml").write_text(yaml.safe_dump({"fusion": settings}))
    plain = ExtractSpeech.from_pretrained(exp)
    speech = plain(MIXTURE, ENROLLMENT)
    for fusion in (settings, tmp_path / "fusion.yaml"):
        fused = ExtractSpeech.from_pretrained(exp, fusion=fusion)
        expected = fuse(speech, load_enhancer(fused.fusion.enhancer)(speech), fused.fusion)
        assert agreement_db(expected, fused(MIXTURE, ENROLLMENT)) > 80 > agreement_db(expected, speech)
        assert fused.identity() != plain.identity()
    with pytest.raises(InputError, match="cannot stream with fusion"):
        fused.stream(ENROLLMENT)
