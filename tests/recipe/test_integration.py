import os
import subprocess
import sys
from pathlib import Path

from coverage import CoverageData

from tests.recipe_runs import RECIPE


def test_a_copy_of_the_recipe_runs_every_stage_under_coverage(tmp_path):
    """One extractor only, for time. Without arguments the script takes all three."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [RECIPE / "local/integration_test.sh", "swiftnet"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, errors="replace")
    assert result.returncode == 0, result.stderr
    assert "SI-SDRi" in result.stdout
    assert "within the declared 96 ms" in result.stdout
    measured = CoverageData(tmp_path / ".coverage")
    measured.read()
    assert any(name.endswith("trainer.py") and measured.lines(name) for name in measured.measured_files())
