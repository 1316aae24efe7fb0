import subprocess
import sys

import pytest

from espnet2_realtse.cli.main import COMMANDS, main

SHOW_ALL_HELP = """
import contextlib, sys
from espnet2_realtse.cli.main import COMMANDS, main
for argv in [["--help"], *([name, "--help"] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main(argv)
assert not {"torch", "espnet2", "scipy"} & set(sys.modules)
"""


def test_help_waits_for_no_heavy_import():
    result = subprocess.run([sys.executable, "-c", SHOW_ALL_HELP], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert all(f"usage: realtse {name}" in result.stdout for name in COMMANDS)


def test_an_unknown_command_is_named(capsys):
    with pytest.raises(SystemExit):
        main(["extrct"])
    assert "extrct" in capsys.readouterr().err
