"""The shell's part: options, and the environment that it hands to Python."""

import re
import shutil
import subprocess

import pytest

from espnet2_realtse.recipe.options import Options
from tests.recipe_runs import RECIPE

ROOT = RECIPE.parents[2]


def run_sh(*arguments, folder=RECIPE, **settings):
    return subprocess.run(["./run.sh", *arguments], cwd=folder, capture_output=True, text=True, **settings)


def test_the_help_states_every_option_and_its_default():
    lines = dict(re.findall(r"^  --(\w+) (.*)", run_sh("--help").stdout, re.MULTILINE))
    assert list(lines) == list(Options.model_fields)
    for name, field in Options.model_fields.items():
        if field.default not in (None, ""):
            assert lines[name].endswith(f"({str(field.default).lower()})")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stagee", "1"], "unknown option --stagee"),
        (["stage"], "unknown option stage"),
        (["--stage"], "--stage needs a value"),
        (["--stop-stage=six"], "--stop-stage takes a whole number, not 'six'"),
        (["--skip_train", "yes"], "--skip_train takes true or false"),
        (["--python", "pythonn -u"], "--python: pythonn is not a program"),
    ],
)
def test_a_wrong_option_stops_before_python_is_needed(arguments, message):
    result = run_sh(*arguments)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


@pytest.mark.parametrize("folder", [ROOT, RECIPE], ids=["root", "recipe"])
def test_python_is_split_into_words_and_values_are_not(folder):
    result = run_sh("--python", r"printf %s\n", "--enh-args", "--a '$(b)  *'", folder=folder)
    assert result.stdout.splitlines() == [
        "-m",
        "espnet2_realtse.cli.recipe",
        r"--python=printf %s\n",
        "--enh_args=--a '$(b)  *'",
    ]


def test_a_copy_exports_its_own_db_sh_and_cmd_sh(tmp_path):
    copy = shutil.copytree(
        RECIPE, tmp_path / "my recipe", ignore=shutil.ignore_patterns("data", "dump", "exp")
    )
    (copy / "db.sh").write_text("\ufeff# As Notepad saves it.\r\n\r\nAMI='/corpora/my ami'\r\n")
    (copy / "cmd.sh").write_text("cmd_backend=slurm\n" + (copy / "cmd.sh").read_text())
    (copy / "show").write_text('echo "$AMI|$cuda_cmd|$REALTSE_CONF"')
    assert run_sh("--python", "bash show", folder=copy).stdout == "/corpora/my ami|srun|./conf\n"
