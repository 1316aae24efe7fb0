"""Choosing what to run, jobs, and the stages after training."""

import shutil
import sys

import pytest

from espnet2_realtse.errors import InputError
from espnet2_realtse.files import read_json
from espnet2_realtse.recipe import jobs
from espnet2_realtse.recipe.options import Options
from espnet2_realtse.recipe.stages import Recipe
from tests.recipe_runs import RECIPE


def outputs(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*.wav")}


@pytest.mark.parametrize(
    ("options", "tag"),
    [
        ({}, "train_demo"),
        ({"local_data_opts": "OWN_SPEECH=."}, "train_small"),
        ({"local_data_opts": "OWN_SPEECH=.", "ngpu": 1}, "train"),
        ({"enh_args": "--optim_conf lr=1e-4"}, "train_demo_optim_conf_lr_1e_4"),
    ],
)
def test_the_default_config_suits_the_data_and_the_machine(project, monkeypatch, options, tag):
    monkeypatch.setenv("REALTSE_CONF", str(RECIPE / "conf"))
    assert Recipe(Options(**options), print).exp.name == tag


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stage": 5}, "--stage lies after --stop_stage"),
        ({"fs": "8k"}, "fs: "),
        ({"stop_stage": 9, "hf_repo": "a/b"}, "--hf_repo needs --hf_license"),
        ({"enh_config": "none.yaml"}, "none.yaml: No such file"),
        ({"enh_args": "max_epoch 3"}, "--enh_args: expected pairs"),
        ({"stage": 1, "local_data_opts": "AMII=/x"}, "did you mean 'AMI'"),
        ({"stage": 1, "local_data_opts": "AMI=/no/such/ami"}, "/no/such/ami"),
        ({"stop_stage": 6, "test_sets": "tset"}, "did you mean 'test'"),
        ({"stop_stage": 6, "judges": "oficial"}, "oficial: the judges are"),
        ({"train_set": "trian"}, "trian: no speech or meetings"),
        ({"num_nodes": 3}, "batch_size counts all ranks"),
        ({"ngpu": 99}, "--ngpu 99: torch finds"),
        ({"stage": 5, "stop_stage": 5}, "model.pth: no such file; run stage 4"),
    ],
)
def test_a_wrong_option_stops_before_training(project, options, message):
    assert message in project.fail(**options)
    assert not (project.folder / "a/train.log").exists()


def test_test_data_is_not_trained_on(project):
    data = project.folder / "data"
    for name in ("train", "dev_meetings"):
        shutil.copytree(project.data / name, data / name)
    shutil.copytree(project.data / "dev_meetings", data / "train_meetings")
    assert "meeting" in project.fail(datadir=data, enh_args="--fit_mixing_to_data true")


def test_mixing_is_fitted_to_the_data_only_on_request(project):
    data = project.folder / "data"
    for name in ("train", "dev"):
        shutil.copytree(project.data / name, data / name)
    assert "mixing.routes.real is above 0" in project.fail(datadir=data)
    output = project.succeed(datadir=data, enh_args="--fit_mixing_to_data true")
    assert "For training, mixing.routes.real is set to 0" in output


def test_jobs_give_the_outputs_of_one_process(project):
    project.succeed(stop_stage=5)
    alone = outputs(project.folder / "a/enhanced")
    shutil.rmtree(project.folder / "a/enhanced")
    project.succeed(stage=5, stop_stage=5, nj=2, python=f"{sys.executable} -u")
    assert len(alone) == 2
    assert outputs(project.folder / "a/enhanced") == alone


def test_a_failed_job_names_its_log(tmp_path):
    script = tmp_path / "python.sh"
    script.write_text('[ "$4" = 0 ] && exec sleep 60; echo "out of memory"; exit 3')
    with pytest.raises(
        InputError, match=r"job 2 of 2 ended with status 3; .*work\.2\.log ends: out of memory"
    ):
        jobs.run_jobs(max, 2, [], tmp_path / "work", Options(python=f"bash {script}"))


def test_slurm_is_asked_for_a_task_on_each_node(monkeypatch):
    monkeypatch.setenv("cuda_cmd", "srun -p 'big gpu'")
    monkeypatch.setattr(shutil, "which", lambda name: name)
    words = jobs.launcher("cuda_cmd", gpus=4, nodes=2)
    assert words[:3] == ["srun", "-p", "big gpu"]
    assert {"--nodes=2", "--ntasks=2", "--gres=gpu:4"} < set(words)


def test_scores_follow_the_weights_that_are_asked_for(project):
    project.config(keep_nbest_models=2)
    project.succeed(stop_stage=6)
    exp = project.folder / "a"
    averaged, before = read_json(exp / "scores.json"), outputs(exp / "enhanced")
    project.succeed(stage=5, stop_stage=5, inference_model="1epoch.pth")
    assert outputs(exp / "enhanced") != before
    assert not (exp / "RESULTS.md").exists()
    project.succeed(stage=6, stop_stage=6, enh_config="")  # the experiment remembers its config
    assert read_json(exp / "scores.json") == averaged


def test_fusion_is_searched_on_validation_pairs_and_scored_beside_the_plain_output(project):
    project.config(fusion={"enhancer": {"kind": "wiener"}, "search": "si_snr"})
    assert "fusion is best with w" in project.succeed(stop_stage=6)
    exp = project.folder / "a"
    assert list(read_json(exp / "scores.json")["test_sets"]["test"]["systems"])[1:] == ["a", "a with fusion"]
    assert len(outputs(exp / "enhanced_fused")) == 2


def test_a_pack_is_uploaded_and_a_downloaded_one_scores_the_same(project, monkeypatch):
    from espnet2_realtse.inference import export, zoo

    uploads = []
    monkeypatch.setattr(export, "export_onnx", lambda model, folder: folder.mkdir())
    monkeypatch.setattr(zoo, "upload", lambda *arguments: uploads.append(arguments))
    project.succeed(stop_stage=6)
    project.succeed(stage=8, stop_stage=9, hf_repo="me/tse", hf_license="mit")
    pack = project.folder / "a/model.zip"
    assert uploads == [(pack, "me/tse", "mit")]
    assert "Stage 4" not in project.succeed("b", stage=2, stop_stage=6, download_model=pack)
    assert outputs(project.folder / "b/enhanced") == outputs(project.folder / "a/enhanced")
    assert (project.folder / "b/RESULTS.md").exists()
