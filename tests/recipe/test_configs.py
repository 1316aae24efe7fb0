"""The shipped configs, and the errors for wrong ones."""

import re

import pytest

from espnet2_realtse.config import load_yaml, merge
from espnet2_realtse.recipe.config import Config, read_phases
from tests.recipe_runs import RECIPE, TINY_ENCODER, TINY_MODELS, TINY_RUN, TUNING

CONFIGS = sorted((RECIPE / "conf").rglob("*.yaml"))


def phases_of(name):
    return read_phases(load_yaml(TUNING / f"train_{name}.yaml"), {}, name)


def shrink(values):
    """The config's own cues, routes, losses and schedule, on tiny networks that need no download."""
    name, targets = values["extractor"], Config.parse(values, "").targets
    conf = TINY_MODELS[name] | {"conditioner": {"encoder": TINY_ENCODER}}
    conf |= {"compile": False} if name == "swiftnet" else {}
    conf |= (
        {"bands": [[15, 250]]} if name == "swiftnet" and "bands" in values.get("extractor_conf", ()) else {}
    )
    changes = TINY_RUN | {"extractor_conf": conf, "max_epoch": 1, "max_minutes": None, "use_amp": False}
    changes |= {"num_iters_per_epoch": 1, "accum_grad": 1, "loss": {"speaker_encoder": "resemblyzer"}}
    del changes["test_pairs"]
    phases = {name: merge(entry, changes) for name, entry in values.get("phases", {}).items()}
    stand_ins = {"enhancer": {"kind": "wiener", "model": None}, "cleaning": None}
    stand_ins["projection"] = targets.projection and {"recognizer": None}
    return merge(
        values, changes | {"phases": phases, "targets": stand_ins, "init_model": None, "init_param": []}
    )


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_every_config_builds_and_its_shrunken_form_takes_a_step(project, path):
    assert "is valid" in project.succeed(enh_config=path, enh_args="--init_param []", dry_run="true")
    project.config(shrink(load_yaml(path)))
    project.succeed()
    assert load_yaml(project.folder / "a/config.yaml")["trained_on_metrics"] == ("metrics" in path.stem)
    for checkpoint in (project.folder / "a").rglob("checkpoint.pth"):
        assert project.history(checkpoint.parent)[1]["train"]["grad_norm"] > 0


def test_sonicagis_protocol():
    (online,), (offline,) = (
        [phase.config for phase in phases_of(name)] for name in ("swiftnet_lookahead", "usef_tfgridnet")
    )
    assert (online.optim, online.optim_conf) == ("adamw", {"lr": 1e-3, "weight_decay": 0.1})
    assert (offline.optim, offline.optim_conf) == ("adam", {"lr": 5e-4, "weight_decay": 0})
    assert (online.loss.cleaned_share, offline.loss.cleaned_share) == (0, 0.2)
    assert online.extractor_conf["conditioner"]["encoder"]["architecture"] == "resnet34"
    for config in (online, offline):
        assert (config.grad_clip, config.scheduler_conf["factor"], config.loss.weights) == (
            5,
            0.5,
            {"snr": 1},
        )
        assert config.iterations * config.batch_size == pytest.approx(20000, abs=config.batch_size)


def test_merls_curriculum():
    pure, tuned = phases_of("bsrnn_deep"), phases_of("bsrnn_deep_metrics")
    assert [phase.config.mixing.shares for phase in pure] == [
        {"simulated": 1},
        {"conversation": 1},
        {"real": 1},
        {"conversation": 0.2, "far_field": 0.8},
    ]
    assert [phase.config.optim_conf["lr"] for phase in pure] == [5e-4, 5e-4, 1e-4, 1e-4]
    assert [phase.config.scheduler_conf.get("warmup_steps") for phase in pure] == [None, None, 2000, 2000]
    assert pure[0].config.iterations * pure[0].config.max_epoch == 200_000
    assert [phase.trained_on_metrics for phase in pure + tuned] == [False] * 6 + [True] * 2
    assert tuned[3].config.loss.weights == {"log_l1": 1, "stft": 10, "dnsmos": 0.01, "speaker": 1}
    assert tuned[3].config.loss.log_l1_on == "simulated"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_epochs": 3}, "unknown key 'max_epochs'; did you mean 'max_epoch'"),
        ({"extractor": "swiftnett"}, "did you mean 'swiftnet'"),
        ({"extractor_conf": {"chanels": 4}}, "extractor_conf: unknown key 'chanels'"),
        ({"valid_mixing": {"sir": [0, 1]}}, "valid_mixing: unknown key 'sir'"),
        ({"max_epoch": None}, "set max_epoch or max_minutes"),
        ({"phases": {"a": {}, "b": {"optimm": "sgd"}}}, "phases.b: unknown key 'optimm'"),
        ({"phases": {"a": {"fusion": None}}}, "belongs at the top level"),
        ({"phases": {"../a": {}}}, "a phase's name takes letters"),
        ({"phases": {"a": {}, "b": {"extractor_conf": {"channels": 8}}}}, "phase2_b: the weights to start"),
        ({"freeze_param": ["extractor.model.condtioner"]}, "did you mean 'extractor.model.conditioner'"),
        ({"init_param": ["nowhere.pth"]}, "nowhere.pth: no such file"),
        ({"best_model_criterion": [["valid", "sisnr", "max"]]}, "did you mean 'si_snr'"),
        ({"early_stopping_criterion": ["valid", "si_snr", "min"]}, "si_snr takes 'max', not 'min'"),
        ({"scheduler": "reducelronplateau", "scheduler_conf": {"mode": "min"}}, "mode must be 'max'"),
        ({"scheduler": "cosineannealingwarmuprestarts"}, "use warmupcosine"),
        ({"scheduler": "warmupcosine", "scheduler_conf": {"warmup": 1}}, "scheduler_conf: .*'warmup'"),
        ({"optim": "adamww"}, "did you mean 'adamw'"),
        ({"optim_conf": {"lrr": 1}}, "optim_conf: .*'lrr'"),
        ({"targets": {"enhancer": {"kind": "sherpa", "model": "no.onnx"}}}, "targets.enhancer: no.onnx"),
        ({"accum_grad": 3}, "must be a multiple of accum_grad"),
        ({"init": "xavier_uniform"}, "unknown key 'init'"),
        ({"speaker_id_weight": 1, "extractor": "usef_tfgridnet"}, "needs a speaker encoder"),
        ({"mixing": {"routes": {"far_field": 1}}}, "routes.far_field is above 0"),
    ],
)
def test_a_wrong_config_stops_before_any_work(project, changes, message):
    project.config(**changes)
    outcome = project.run(stage=2)
    assert outcome.status == 1
    assert re.search(message, outcome.output.splitlines()[-1])
    assert "Stage" not in outcome.output


def test_a_rate_written_as_1e_3_is_a_number(project):
    path = project.config(max_epoch=1)
    path.write_text(path.read_text().replace("lr: 0.01", "lr: 1e-3"))
    project.succeed()
    assert project.history()[1]["train"]["optim0_lr0"] == 0.001
