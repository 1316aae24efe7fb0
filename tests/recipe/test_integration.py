import os
import re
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
    # Not the verdict, which adds the output's delay: nearly random weights may echo an earlier frame.
    assert 90 < float(re.search(r'"lookahead_ms": ([\d.]+)', result.stdout)[1]) <= 96
    measured = CoverageData(tmp_path / ".coverage")
    measured.read()
    assert any(name.endswith("trainer.py") and measured.lines(name) for name in measured.measured_files())
