"""What stage 4 trains, and how."""

import os
import time

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from espnet2_realtse import ExtractSpeech, losses
from espnet2_realtse.config import load_yaml
from espnet2_realtse.datadir import read_entry
from espnet2_realtse.layers.precision import resolve_precision
from espnet2_realtse.mixing import Mixer
from espnet2_realtse.pairs import output_path, read_pairs
from espnet2_realtse.recipe import train
from tests.parity import read_case, write_folder
from tests.recipe_runs import TINY, TINY_ENCODER, TINY_MODELS, fork, same_weights
from tests.signals import agreement_db, voice


def record_draws(monkeypatch, log):
    """Append each (process, seed, epoch, index) that training draws to a file."""
    example = Mixer.example

    def recording(self, epoch, index):
        with log.open("a") as file:
            file.write(f"{os.getpid()} {self.seed} {epoch} {index}\n")
        return example(self, epoch, index)

    monkeypatch.setattr(Mixer, "example", recording)

    def drain():
        rows = [tuple(map(int, line.split())) for line in log.read_text().splitlines()]
        log.unlink()
        return rows

    return drain


@pytest.fixture
def forked_jobs(monkeypatch):
    """Jobs as forks, which spares each the import of ESPnet."""

    def run_jobs(share, jobs, *_):
        waits = [fork(lambda job=job: share(job, jobs)) for job in range(jobs)]
        assert [wait() for wait in waits] == [0] * jobs

    monkeypatch.setattr(train, "run_jobs", run_jobs)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def test_two_ranks_share_out_the_examples_of_one_and_learn_the_same(project, forked_jobs, monkeypatch):
    project.config(batch_size=4, optim="sgd", optim_conf={"lr": 0.01}, ema_decay=0.5, max_minutes=10)
    drain = record_draws(monkeypatch, project.folder / "draws")
    project.succeed("one")
    alone = drain()
    project.succeed("two", num_nodes=2, enh_args="--max_epoch 1")
    project.succeed("two", num_nodes=2)
    shared = drain()
    assert len({row[0] for row in shared}) == 4  # two ranks, and two more that resumed
    assert sorted(row[1:] for row in shared) == sorted(row[1:] for row in alone)
    assert len({row[1:] for row in shared}) == len(shared) == 16
    one, two = (torch.cat([w.flatten() for w in project.weights(tag).values()]) for tag in ("one", "two"))
    assert agreement_db(one, two) > 70
    # Three pairs do not divide among two ranks, and a route's statistics may come from one alone.
    for split in ("train", "valid"):
        first, second = (project.history(tag)[2][split] for tag in ("one", "two"))
        assert first.keys() == second.keys()
        for name in ("loss", "si_snr", "si_snr_real", "wrong_speaker"):
            assert second[name] == pytest.approx(first[name], abs=0.01)


@pytest.mark.parametrize("name", ["swiftnet", "usef_tfgridnet"])
def test_every_parameter_takes_part_in_ddp(project, forked_jobs, name):
    conditioner = {"conditioner": {"encoder": TINY_ENCODER}} if name == "swiftnet" else {}
    project.config(extractor=name, extractor_conf=TINY_MODELS[name] | conditioner, max_epoch=1)
    project.succeed(num_nodes=2)
    assert project.history()[1]["train"]["total_count"] == 2


def test_loader_workers_do_not_change_the_weights(project):
    project.succeed("none")
    project.succeed("two", enh_args="--num_workers 2")
    assert same_weights(project.weights("none"), project.weights("two"))


def test_each_phase_starts_from_the_last_and_sees_new_examples(project, monkeypatch):
    project.config(max_epoch=1, phases={"first": {}, "skipped": None, "still": {"optim_conf": {"lr": 0.0}}})
    drain = record_draws(monkeypatch, project.folder / "draws")
    project.succeed()
    assert len({row[1:] for row in drain()}) == 8
    assert same_weights(project.weights("a/phase1_first"), project.weights("a/phase2_still"))


def test_validation_scores_what_stage_5_writes(project):
    project.config(ema_decay=0.9, use_amp=True, max_epoch=1)
    project.succeed()
    folder = load_yaml(project.folder / "a/config.yaml")["valid_data"]
    project.succeed(stage=5, stop_stage=5, test_sets=folder)
    scores = []
    for pair in read_pairs(folder):
        output = output_path(project.folder / "a/enhanced/pairs", pair)
        estimate, target = (torch.tensor(read_entry(str(path)))[None] for path in (output, pair.target))
        scores.append(losses.snr(estimate, target, torch.tensor([target.shape[1]])).item())
    assert project.history()[1]["valid"]["snr"] == pytest.approx(np.mean(scores), abs=0.005)


@pytest.mark.parametrize("key", ["use_amp", "use_int16"])
def test_mixed_precision_works_on_the_cpu(project, key):
    if key == "use_int16" and resolve_precision("auto", "cpu") == "float32":
        pytest.skip("needs AVX2")
    conf = {"channels": 16, "checkpoint_activations": True}
    project.config(max_epoch=1, num_iters_per_epoch=1, extractor_conf=conf)
    project.succeed("plain")
    project.succeed("mixed", enh_args=f"--{key} true")
    plain, mixed = (project.history(tag)[1]["train"]["grad_norm"] for tag in ("plain", "mixed"))
    assert 0 < abs(mixed / plain - 1) < 0.1


def test_muon_can_leave_gains_and_biases_out_of_the_weight_decay(project):
    project.config(max_epoch=1, optim="muon", optim_conf={"lr": 1e-3, "weight_decay": 200})
    project.succeed("all")
    project.succeed("matrices", enh_args="--exclude_weight_decay true")
    gain = next(name for name in project.weights("all") if name.endswith(".gain"))
    decayed, spared = (project.weights(tag)[gain] for tag in ("all", "matrices"))
    assert decayed.max() < 0.9 < spared.min()


def test_the_clock_ends_a_run_cleanly_and_for_good(project, monkeypatch):
    from espnet2_realtse.training import schedule

    ticks = iter(range(0, 10**6, 10))  # ten seconds a step, and ten a validation
    monkeypatch.setattr(schedule, "time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
    cosine = {"scheduler": "warmupcosine", "scheduler_conf": {"warmup_steps": 1}}
    project.config(max_epoch=None, max_minutes=1, num_iters_per_epoch=3, **cosine)
    project.succeed()
    assert [epoch["train"]["total_count"] for epoch in project.history().values()] == [3, 5]
    assert project.weights(name="checkpoint.pth")["optimizers"][0]["param_groups"][0]["lr"] == 0
    (project.folder / "a/model.pth").unlink()
    project.succeed()
    assert len(project.history()) == 2


def test_the_plateau_follows_the_direction_of_its_criterion(project):
    project.config(scheduler="ReduceLROnPlateau", max_epoch=1)
    project.succeed()
    state = project.weights(name="checkpoint.pth")["schedulers"][0]
    assert (state["mode"], state["best"]) == ("max", project.history()[1]["valid"]["si_snr"])


def test_early_stopping(project):
    project.config(optim_conf={"lr": 0.0}, patience=1, max_epoch=9)
    project.succeed()
    assert len(project.history()) == 3


def test_model_files_hold_the_extractor_alone_and_run_in_stock_espnet(project):
    from espnet2.bin.enh_tse_inference import SeparateSpeech

    project.config(speaker_id_weight=1.0, ema_decay=0.9)
    project.succeed()
    exp = project.folder / "a"
    assert project.history()[2]["train"]["loss_speaker_id"] > 0
    assert all(key.startswith("extractor.model.") for key in project.weights(name="2epoch.pth"))
    mixture, enrollment = voice(1.0), voice(1.0, pitch=200)
    ours = ExtractSpeech.from_pretrained(exp, precision="float32")(mixture, enrollment)
    stock = SeparateSpeech(exp / "config.yaml", exp / "model.pth")
    assert agreement_db(ours, stock(mixture[None], 16000, enroll_ref1=enrollment[None])[0][0]) > 80
    torch.save({"other.weight": torch.zeros(1)}, exp / "wrong.pth")
    with pytest.raises(ValueError, match="is missing"):
        SeparateSpeech(exp / "config.yaml", exp / "wrong.pth")


def test_init_model_gives_the_architecture_the_weights_and_the_metrics_mark(project):
    project.succeed("first")
    with (project.folder / "first/config.yaml").open("r+") as file:
        text = file.read().replace("trained_on_metrics: false", "trained_on_metrics: true ")
        file.seek(0)
        file.write(text)
    base = {key: value for key, value in TINY.items() if not key.startswith("extractor")}
    project.config(base, init_model=str(project.folder / "first"), optim_conf={"lr": 0.0})
    project.succeed()
    assert same_weights(project.weights(), project.weights("first"))
    assert load_yaml(project.folder / "a/config.yaml")["trained_on_metrics"]
    project.config(init_model=str(project.folder / "first"), extractor_conf={"channels": 8})
    assert "the weights to start from do not fit" in project.fail("b")


def test_a_wesep_folder_is_fine_tuned(project, shared):
    config, tensors, arrays = read_case(shared, "wesep_spk_emb_causal")
    wesep = write_folder(project.folder / "wesep", config, {"models": [tensors]})
    base = {key: value for key, value in TINY.items() if not key.startswith("extractor")}
    gently = {"optim": "sgd", "optim_conf": {"lr": 1e-5}, "max_epoch": 1, "num_iters_per_epoch": 1}
    project.config(base, init_model=str(wesep), valid_pairs=1, batch_size=1, **gently)
    project.succeed()
    tuned = ExtractSpeech.from_pretrained(project.folder / "a", precision="float32")
    output = tuned(arrays["mixture"].ravel(), arrays["enrolment"].ravel())
    assert agreement_db(arrays["output"].ravel(), output) > 30
    assert not same_weights(project.weights(), project.weights("a/initial"))


def test_freeze_param_holds_weights_and_batch_statistics(project):
    encoder = {"architecture": "ecapa512", "pretrained": None}
    conf = {"conditioner": {"encoder": encoder, "context": None}}
    frozen = "extractor.model.conditioner.encoder"
    project.config(extractor_conf=conf, freeze_param=[frozen], keep_nbest_models=2, num_iters_per_epoch=1)
    project.succeed()
    first, second = (project.weights(name=f"{epoch}epoch.pth") for epoch in (1, 2))
    changed = [key for key in first if not torch.equal(first[key], second[key])]
    assert any("running_mean" in key for key in first)
    assert changed
    assert not any(key.startswith(frozen) for key in changed)


def test_init_param_loads_what_it_names_and_refuses_typos(project):
    project.succeed("first")
    path, part = project.folder / "first/model.pth", "extractor.model.conditioner"
    for entry, cause in [
        (f"{path}:{part}x:{part}", f"did you mean '{part}'"),
        (f"{path}:{part}", "the model has no tensor"),
        (f"{path}:::{part}x", "excludes nothing"),
    ]:
        project.config(init_param=[entry])
        assert cause in project.fail()
    project.config(init_param=[f"{path}:{part}:{part}"], optim_conf={"lr": 0.0})
    project.succeed()
    first, second = project.weights("first"), project.weights()
    assert all(torch.equal(first[key], second[key]) for key in first if key.startswith(part))
    assert not same_weights(first, second)


def test_tensorboard_has_each_loss_and_route_and_audio(project):
    project.config(use_tensorboard=True, loss={"stft": 1}, batch_size=4)
    project.succeed()
    time.sleep(0.2)  # ESPnet leaves its writers' threads to finish by themselves
    tags = {
        run: EventAccumulator(str(project.folder / "a/tensorboard" / run)).Reload().Tags()
        for run in ("train", "valid", "audio")
    }
    wanted = {"loss_snr", "loss_stft", "si_snr_simulated", "si_snr_real", "wrong_speaker"}
    assert wanted <= set(tags["train"]["scalars"]) & set(tags["valid"]["scalars"])
    assert {tag.split("/")[1] for tag in tags["audio"]["audio"]} == {"mixture", "target", "estimate"}
