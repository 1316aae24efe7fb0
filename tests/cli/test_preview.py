import re

import pytest

from espnet2_realtse.cli.main import main
from tests.mixing.material import write_sources

CONFIG = """
extractor: swiftnet
max_epoch: 1
targets: {enhancer: {kind: wiener}, mirror: true}
phases:
  made_up: {mixing: {routes: {conversation: 1}, absent_probability: 1}}
  real: {mixing: {routes: {real: 1}}}
"""


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    sources = write_sources(tmp_path / "sources")
    (tmp_path / "data").mkdir()
    for name, folder in {"": sources.speech, "_meetings": sources.meetings, "_noise": sources.noise}.items():
        (tmp_path / "data" / f"train{name}").symlink_to(folder)
    speakers = sources.speech / "utt2spk"
    speakers.write_text(speakers.read_text().replace(" ", " <script>"))
    (tmp_path / "train.yaml").write_text(CONFIG)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_page_shows_each_phase_and_keeps_names_as_text(recipe):
    assert main(["preview", "train.yaml", "-o", "page.html", "--count", "2"]) == 0
    page = (recipe / "page.html").read_text()
    headings = re.findall(r"<h[23]>(.*?)<", page)
    absent = "conversation, target absent"
    assert headings == ["made_up", f"1. {absent}", f"2. {absent}", "real", "1. real", "2. real"]
    assert page.count('src="data:audio/') == page.count('src="data:image/') == 2 * 3 + 2 * 4
    assert "RT60 0." in page and "SIR " in page and "from the mirror" in page
    assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--phase", "rael"], "did you mean 'real'"),
        (["--count", "0"], "between 1 and"),
        (["-o", "train.yaml"], "must end in .html"),
        (["--datadir", "elsewhere"], "run stage 1"),
    ],
)
def test_mistakes_are_named(recipe, capsys, words, message):
    assert main(["preview", "train.yaml", *words]) == 1
    assert message in capsys.readouterr().err and (recipe / "train.yaml").read_text() == CONFIG
