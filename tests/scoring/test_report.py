import json
import shutil
from dataclasses import replace

import pytest
import torch

from espnet2_realtse.audio import read_audio, write_audio
from espnet2_realtse.files import write_json
from espnet2_realtse.scoring import EvaluationSet, write_report, write_results
from tests.judging import make_realt

MARKUP = "<img src=x onerror=alert(1)>|"


@pytest.fixture
def experiment(tones, tmp_path):
    """Two phases on two datasets. The second phase answers one pair with the wrong voice."""
    folder = tmp_path / "exp"
    pairs = make_realt(tones.root, tones.out, mixtures=1, dataset="AliMeeting", language="zh")
    pairs[0] = replace(pairs[0], transcript=f"{pairs[0].transcript} {MARKUP}")
    for phase in ("phase1_easy", "phase2_real"):
        stats = {
            e: {"train": {"loss": 1 / e, "iter_time": 1.0, "optim0_lr1": 0.1}, "valid": {"loss": 2 / e}}
            for e in (1, 2)
        }
        (folder / phase).mkdir(parents=True)
        torch.save({"reporter": {"stats": stats}}, folder / phase / "checkpoint.pth")
    (folder / "config.yaml").write_text("trained_on_metrics: true")
    first = shutil.copytree(tones.out, tmp_path / "first")
    write_audio(tones.files[0], read_audio(tones.files[1]))
    outputs = {"phase1_easy": first, MARKUP: tones.out}
    write_results(folder, [EvaluationSet("DEV", pairs, outputs)], tones.judges, experiment=folder)
    return folder


def test_the_files_hold_a_row_a_phase_and_every_group(experiment, tones):
    record = json.loads((experiment / "scores.json").read_text())
    systems = record["test_sets"]["DEV"]["systems"]
    assert list(systems) == ["mixture", "phase1_easy", MARKUP] and not record["comparable"]
    counts = {
        by: {k: v["ter"]["count"] for k, v in systems[MARKUP][by].items()} for by in ("language", "speakers")
    }
    assert counts == {"language": {"en": 6, "zh": 2}, "speakers": {"2 speakers": 6, "3 speakers": 2}}
    assert systems[MARKUP]["dataset"]["AMI"]["ter"]["mean"] == pytest.approx(1 / 6)
    assert record["curves"]["phase2_real"] == {
        "loss": {"train": [[1, 1], [2, 0.5]], "valid": [[1, 2], [2, 1]]}
    }
    assert len(list((experiment / "pair_scores").iterdir())) == 3
    text = (experiment / "RESULTS.md").read_text()
    assert "Not comparable" in text and "| phase1_easy" in text and "n=8" in text and MARKUP not in text
    assert record["trained_on_metrics"] and "trained on DNSMOS" in text
    assert str(tones.root) not in text + (experiment / "report.html").read_text()
    shutil.rmtree(tones.out)
    assert write_report(experiment).startswith("# Results")


def test_the_page_in_a_browser(experiment):
    from playwright.sync_api import sync_playwright

    if not (
        browser_path := next(
            filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
        )
    ):
        pytest.skip("needs Chromium on PATH")
    write_json(
        experiment / "latency.json", {"summary": "96 ms.", "passed": True, "probe": [{"moment_s": 1.5}]}
    )
    write_json(
        experiment / "audit.json", {"summary": "Looks tuned.", "passed": False, "signs": {"drop": 0.9}}
    )
    assert "Looks tuned." in write_report(experiment)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=browser_path, args=["--disable-background-networking"]
        )
        page, requests, errors = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((experiment / "report.html").as_uri())
        assert page.locator("#set-1 tbody").first.locator("td:first-child").all_inner_texts()[-1] == MARKUP
        page.get_by_text("By overlap").click()
        assert page.get_by_text("25-50%").first.is_visible()
        assert page.locator("#latency .good").inner_text() == "96 ms."
        assert page.locator("#audit .warning").inner_text() == "Looks tuned."
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 13
        worst = page.locator("article", has_text="Worst by TER").first
        assert worst.locator(".transcript del").all_inner_texts()[-2:] == MARKUP.split()[-2:]
        assert set(worst.locator(".transcript ins").all_inner_texts()) <= {"cat", "dog", "bird"}
        bar, speech = (worst.locator(part).first.bounding_box()["width"] for part in (".bar", ".bar span"))
        assert speech == pytest.approx(bar / 2, abs=1)
        play = "async audio => { audio.muted = true; await audio.play(); return audio.duration }"
        assert worst.get_by_label("Output", exact=True).evaluate(play) == pytest.approx(2, abs=0.2)
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        browser.close()
    assert [url for url in requests if not url.startswith("data:")] == [(experiment / "report.html").as_uri()]
    assert not errors
