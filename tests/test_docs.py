"""Runs every `python` and `sh` block of the README and the docs. `console` blocks are not run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from espnet2_realtse.audio import write_audio
from espnet2_realtse.datadir import write_table
from tests.conftest import ROOT
from tests.signals import voice

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def folder(tmp_path):
    """The files that the examples speak of."""
    write_audio(tmp_path / "target.wav", voice(4))
    write_audio(tmp_path / "mixture.wav", voice(4) + voice(4, pitch=210, seed=1))
    write_audio(tmp_path / "enrollment.wav", voice(3, seed=2))
    for table, name in [("wav", "mixture"), ("spk1", "target"), ("enroll_spk1", "enrollment")]:
        write_table(tmp_path / "pairs" / f"{table}.scp", {"pair1": tmp_path / f"{name}.wav"})
    for name in ("conf", "docs"):
        (tmp_path / name).symlink_to(ROOT / name)
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, folder):
    """Blocks run in page order. Neighbouring Python blocks share their variables."""
    runs = []
    for language, code in BLOCK.findall(page.read_text()):
        if runs and runs[-1][0] == language:
            runs[-1][1] += code
        else:
            runs.append([language, code])
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in runs:
        command = (
            [sys.executable, "-c", code] if language == "python" else ["bash", "-eo", "pipefail", "-c", code]
        )
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, errors="replace")
        assert result.returncode == 0, f"{code}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
