import json
import multiprocessing
import pickle
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from espnet2_realtse.errors import InputError
from espnet2_realtse.mixing import ROUTES, Mixer, MixingConfig
from espnet2_realtse.mixing.shared import Shared

EVERYTHING = MixingConfig(routes=dict.fromkeys(ROUTES, 1), absent_probability=0.2, speed_factors=(0.9, 1))


def audio(example):
    return np.concatenate([example.mixture, example.enrollment, example.target, example.cleaned_target])


def test_an_example_depends_on_seed_epoch_and_index_alone(sources):
    mixer = Mixer(EVERYTHING, sources, seed=1)
    assert mixer.speaker_count == 12
    first = [mixer.example(2, index) for index in range(16)]
    assert {example.route for example in first} == set(ROUTES)
    uncached = Mixer(EVERYTHING.model_copy(update={"cache_megabytes": 0}), sources, seed=1)
    for other in (mixer, uncached, pickle.loads(pickle.dumps(mixer))):
        for index in reversed(range(16)):
            again = other.example(2, index)
            assert np.array_equal(audio(again), audio(first[index]))
            assert json.dumps(again.drawn) == json.dumps(first[index].drawn)
    for other in (mixer.example(3, 0), Mixer(EVERYTHING, sources, seed=2).example(2, 0)):
        assert not np.array_equal(other.mixture, first[0].mixture)


def test_routes_are_drawn_by_weight(draw):
    routes = Counter(
        example.route for example in draw(300, routes={"simulated": 0, "real": 3, "far_field": 1})
    )
    assert routes.keys() == {"real", "far_field"} and routes["real"] == pytest.approx(225, abs=25)


def test_a_spawned_worker_shares_the_index():
    shared = Shared(np.arange(5))
    worker = multiprocessing.get_context("spawn").Process(
        target=exec, args=("s.values[0] = 7", {"s": shared})
    )
    worker.start()
    worker.join()
    assert shared.values.tolist() == [7, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        ("speech", "routes.simulated"),
        ("meetings", "routes.real"),
        ("projected", "routes.far_field"),
        ("noise", "mixture.noise_probability"),
        ("rir", "room.measured_probability"),
    ],
)
def test_a_setting_without_its_data_is_refused(sources, kind, setting):
    config = MixingConfig.parse({"routes": EVERYTHING.routes, "room": {"measured_probability": 0.5}}, "test")
    with pytest.raises(InputError, match=f"mixing.{setting} is above 0, but there"):
        Mixer(config, replace(sources, **{kind: None}), seed=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"routes": {"simulate": 1}}, "did you mean 'simulated'"),
        ({"routes": {"real": 0}}, "at least one weight"),
        ({"sir_db": [10, -5]}, "lower bound first"),
        ({"room": {"rt60": [0, 1]}}, r"room.rt60: values must lie between 0.05"),
        ({"speed_factors": [1, 1.0]}, "each factor once"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        MixingConfig.parse(settings, "conf.yaml")


def edited(sources, tmp_path, kind, table, edit):
    folder = shutil.copytree(getattr(sources, kind), tmp_path / kind, ignore=shutil.ignore_patterns("audio"))
    (folder / table).write_text(edit((folder / table).read_text()), newline="")
    return replace(sources, **{kind: folder})


def test_tables_may_be_unsorted_and_saved_on_windows(sources, tmp_path):
    def untidy(text):
        return "\ufeff" + "\r\n\r\n".join(reversed(text.replace(" ", "\t").splitlines()))

    mixers = [
        Mixer(EVERYTHING, s, 0) for s in (sources, edited(sources, tmp_path, "speech", "utt2spk", untidy))
    ]
    assert all(np.array_equal(*(audio(mixer.example(0, index)) for mixer in mixers)) for index in range(8))


@pytest.mark.parametrize(
    ("kind", "table", "edit", "message"),
    [
        ("speech", "utt2spk", lambda text: text.split("\n", 1)[1], "utt2spk: has no line for 'a-0-0'"),
        ("speech", "utt2spk", lambda text: text + "a-0-0 b-1\n", "utt2spk: 'a-0-0' is listed twice"),
        ("speech", "wav.scp", lambda text: text + text, "is listed twice"),
        ("speech", "wav.scp", lambda text: "", "wav.scp: is empty"),
        ("speech", "utt2dur", lambda text: text.replace(".", ","), "utt2dur: .*'2,0'"),
        (
            "meetings",
            "segments",
            lambda text: text + "x two 1\n",
            "segments: expected 'id recording start end'",
        ),
        ("meetings", "segments", lambda text: text + "x two 1 2\n", "'x' is missing"),
        ("meetings", "segments", lambda text: text.replace("two 0 4", "two 4 0"), "segments: .* ends before"),
        ("meetings", "reco2dur", lambda text: text.replace(".", ","), "reco2dur: .*'27,0'"),
    ],
)
def test_faulty_tables_are_named(sources, tmp_path, kind, table, edit, message):
    with pytest.raises(InputError, match=message):
        Mixer(EVERYTHING, edited(sources, tmp_path, kind, table, edit), seed=0)
