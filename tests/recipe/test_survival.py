"""Kills, full disks, changed settings and rival runs."""

import os
import resource
import shutil
import signal
import sys
import time

import pytest
import torch

from espnet2_realtse.config import load_yaml
from espnet2_realtse.datadir import read_table, write_table
from espnet2_realtse.files import read_json, write_json
from espnet2_realtse.recipe.experiment import locked
from tests.recipe_runs import TINY, TINY_RUN, TUNING, fork, same_weights

STATEFUL = {
    "scheduler": "warmupcosine",
    "scheduler_conf": {"warmup_steps": 3},
    "ema_decay": 0.9,
    "speaker_id_weight": 1.0,
    "keep_nbest_models": 2,
    "max_epoch": 3,
}


def on_file_changes(act):
    """Call `act(name)` before this process renames, removes or links a file. There is no undoing this."""
    busy = []

    def hook(event, arguments):
        if event in ("os.rename", "os.remove", "os.symlink") and not busy:
            busy.append(True)
            act(os.fspath(arguments[0 if event == "os.remove" else 1]))
            busy.clear()

    sys.addaudithook(hook)


def test_every_state_that_a_kill_can_leave_resumes_to_the_same_weights(project):
    project.config(**STATEFUL)
    exp, seen = project.folder / "a", set()

    def snapshot(_):
        state = frozenset((p.name, p.lstat().st_mtime_ns) for p in exp.glob("*.pth"))
        if state and state not in seen:
            seen.add(state)
            shutil.copytree(exp, project.folder / f"killed{len(seen)}", symlinks=True)

    assert fork(lambda: (on_file_changes(snapshot), project.succeed()))() == 0
    states = sorted(project.folder.glob("killed*"))
    assert len(states) > 15
    for state in states:
        project.succeed(state.name)
        for name in ("model.pth", "valid.si_snr.best.pth"):
            assert same_weights(project.weights(state.name, name), project.weights(name=name)), state


@pytest.mark.parametrize("killed", [True, False], ids=["kill", "full disk"])
def test_a_checkpoint_that_is_cut_short_loses_only_its_epoch(project, killed):
    project.config(**STATEFUL, optim="adamw" if killed else "muon")
    project.succeed("unbroken")

    def limit_file_size(name):
        if name.endswith("resume.pth"):  # epoch 1 is safe; the write of epoch 2 will break off
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000))

    def run():
        on_file_changes(limit_file_size)
        assert "cannot write a checkpoint; free some disk" in project.fail()

    assert fork(run)() == (-signal.SIGXFSZ if killed else 0)
    assert (project.folder / "a/checkpoint.pth").stat().st_size == 40000
    assert "Resuming after epoch 1" in project.succeed()
    assert same_weights(project.weights(), project.weights("unbroken"))


def test_the_curriculum_survives_a_kill_in_each_phase_and_reports_each(project):
    base = load_yaml(TUNING / "train_demo_curriculum.yaml")
    project.config(base | {"extractor_conf": TINY["extractor_conf"]}, **TINY_RUN)
    project.succeed("unbroken")
    names = ["phase1_overlapped", "phase2_conversations", "phase3_remixed", "phase4_far_field"]
    for name in names:

        def kill(path, name=name):
            if path.endswith(f"{name}/latest.pth") and (project.folder / "a" / name / "2epoch.pth").exists():
                os.kill(os.getpid(), signal.SIGKILL)

        assert fork(lambda: (on_file_changes(kill), project.succeed()))() == -signal.SIGKILL
        assert not (project.folder / "a/model.pth").exists()
    project.succeed(stop_stage=6)
    assert same_weights(project.weights(), project.weights("unbroken"))
    assert same_weights(project.weights(), project.weights(f"a/{names[-1]}"))
    assert list(read_json(project.folder / "a/scores.json")["test_sets"]["test"]["systems"])[1:] == names
    assert all(name in (project.folder / "a/RESULTS.md").read_text().replace("\\", "") for name in names)


def test_a_finished_run_is_reused(project):
    project.succeed()
    written = (project.folder / "a/model.pth").stat().st_mtime_ns
    project.config(num_workers=2, extractor_conf={"checkpoint_activations": True})
    assert "is trained already" in project.succeed()
    assert (project.folder / "a/model.pth").stat().st_mtime_ns == written


def test_a_run_from_before_a_setting_existed_is_reused(project):
    project.succeed()
    record = read_json(path := project.folder / "a/trained_with.json")
    for key in ("mixing.voice_colour_db", "extractor_conf.magnitude_plane", "grad_clip"):
        del record["settings"][key]
    write_json(path, record)
    assert "is trained already" in project.succeed()


@pytest.mark.parametrize("stage", [4, 5, 8])
def test_a_changed_config_is_refused_by_name(project, stage):
    project.succeed()
    project.config(optim_conf={"lr": 0.02})
    assert "was trained with optim_conf.lr 0.01 (now 0.02)" in project.fail(stage=stage, stop_stage=stage)


def test_a_config_may_change_until_there_is_a_checkpoint(project):
    project.config(optim_conf={"lr": 1e30}, grad_clip=1e30, optim="sgd")
    assert "finite" in project.fail()
    project.config()
    project.succeed()


def test_changed_data_is_refused(project):
    data = project.folder / "data"
    shutil.copytree(project.data, data, ignore=shutil.ignore_patterns("local"))
    table = read_table(data / "train_noise/wav.scp")
    name, path = next(iter(table.items()))
    copy = shutil.copy(path, project.folder)
    write_table(data / "train_noise/wav.scp", table | {name: copy})
    project.succeed(datadir=data)
    shutil.copy(list(table.values())[1], copy)
    assert "its training data changed after training began" in project.fail(datadir=data)


def test_raising_max_epoch_equals_a_longer_run_and_drops_the_old_results(project):
    project.config(scheduler="reducelronplateau", scheduler_conf={"patience": 0})
    project.succeed(stop_stage=6)
    longer = {"enh_args": "--max_epoch 4"}
    assert "max_epoch 2 (now 4)" in project.fail(stage=6, stop_stage=6, **longer)
    assert "the limits were raised" in project.succeed(**longer)
    assert not (project.folder / "a/RESULTS.md").exists()
    project.succeed("unbroken", **longer)
    assert same_weights(project.weights(name="4epoch.pth"), project.weights("unbroken", "4epoch.pth"))


def test_an_added_phase_is_not_scored_until_it_is_trained(project):
    project.config(max_epoch=1, phases={"first": {}})
    project.succeed()
    project.config(max_epoch=1, phases={"first": {}, "second": {}})
    assert "phase2_second/model.pth: no such file" in project.fail(stage=5, stop_stage=5)
    assert "phase1_first is trained already" in project.succeed()
    project.config(max_epoch=1, phases={"first": {}})
    assert "a phase that the config no longer has" in project.fail()


def test_a_cosine_cannot_be_stretched_afterwards(project):
    project.config(**STATEFUL)
    project.succeed()
    assert "max_epoch 3 (now 4)" in project.fail(enh_args="--max_epoch 4")


def test_a_foreign_model_is_not_overwritten(project):
    (project.folder / "a").mkdir()
    torch.save({}, project.folder / "a/model.pth")
    assert "holds a model that this recipe did not train" in project.fail()


def test_a_second_run_waits_for_the_first(project):
    ready, go = os.pipe()

    def rival():
        os.read(ready, 1)
        assert "Another run is working" in project.succeed()

    wait = fork(rival)
    with locked(project.folder / "a"):
        os.write(go, b".")
        time.sleep(2)
        assert [path.name for path in (project.folder / "a").iterdir()] == [".lock"]
    assert wait() == 0
