import os
import subprocess
import sys
from pathlib import Path

from coverage import CoverageData

from tests.recipe_runs import RECIPE


def test_a_copy_of_the_recipe_takes_every_extractor_through_the_stages_under_coverage(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [RECIPE / "local/integration_test.sh"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, errors="replace")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("The pack is") == 3
    assert "within the declared 96 ms" in result.stdout
    measured = CoverageData(tmp_path / ".coverage")
    measured.read()
    assert any(name.endswith("trainer.py") and measured.lines(name) for name in measured.measured_files())
