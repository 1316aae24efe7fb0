import pytest

from espnet2_realtse.errors import InputError
from espnet2_realtse.files import read_json
from espnet2_realtse.scoring import EvaluationSet, fetch_judges, load_judges, panel, write_results
from espnet2_realtse.scoring.judges import is_official
from tests.judging import make_realt
from tests.pretrained.judge_models import make_firered, make_transducer, make_wespeaker


def load(tmp_path, text):
    (tmp_path / "judges.yaml").write_text(text)
    return load_judges(tmp_path / "judges.yaml")


def test_a_file_changes_or_switches_off_single_judges(tmp_path):
    (tmp_path / "asr.zip").touch()
    judges = load(
        tmp_path, "base: official\nrecognizer: {kind: espnet, model: asr.zip}\nactivity: off\nquality:"
    )
    assert judges.recognizer_for("de").model == str(tmp_path / "asr.zip")
    assert (judges.activity, judges.quality) == (None, False)
    assert judges.similarity == load_judges("official").similarity


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("recogniser: null", "did you mean 'recognizer'"),
        ("base: oficial", "base is 'official' or 'portable'"),
        ("recognizer: {kind: kaldi}", "'whisper', 'transducer' or 'espnet'"),
        ("recognizer: {kind: espnet}", "needs 'model'"),
        ("similarity: {kind: wespeaker}", "needs 'model'"),
        ("- official", "expected 'key: value'"),
    ],
)
def test_a_fault_in_the_file_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_only_the_official_models_of_the_right_language_count_as_official(tones, tmp_path):
    for name, expected in (("official", True), (tmp_path, True), ("portable", False)):
        assert [is_official(*judge) for judge in load_judges(name).needed(tones.pairs[:1])] == [expected] * 3
    assert not is_official("similarity", "zh", load_judges("official").similarity_for("en"))


def test_missing_official_models_come_with_both_ways_out(tones, tmp_path):
    with pytest.raises(
        InputError, match=r"put sherpa-onnx-zipformer-gigaspeech.*--judges FOLDER.*--judges portable"
    ):
        fetch_judges(load_judges(tmp_path), tones.pairs)


def test_a_language_without_an_official_model():
    with pytest.raises(InputError, match="no recognizer for the language 'de'"):
        load_judges("official").recognizer_for("de")


def test_a_folder_of_models_in_the_official_formats_scores_both_languages(tmp_path, monkeypatch):
    monkeypatch.setenv("REALTSE_CACHE", str(tmp_path / "cache"))
    for name in ("gigaspeech-2023-12-12", "multi-zh-hans-2023-9-2"):
        make_transducer(tmp_path / f"models/sherpa-onnx-zipformer-{name}")
    for name in ("voxceleb", "cnceleb"):
        make_wespeaker(tmp_path / f"models/{name}_resnet34_LM.onnx")
    make_firered(tmp_path / "models/FireRedVAD/VAD")
    monkeypatch.setattr(panel, "_quality", lambda wave: {"p808": 3.0})
    make_realt(tmp_path / "root", tmp_path / "out", mixtures=1)
    pairs = make_realt(tmp_path / "root", tmp_path / "out", mixtures=1, dataset="AliMeeting", language="zh")
    test_set = EvaluationSet("DEV", pairs, {"ours": tmp_path / "out"})
    assert "official judges. The" in write_results(
        tmp_path, [test_set], load_judges(tmp_path / "models"), workers=2
    )
    overall = read_json(tmp_path / "scores.json")["test_sets"]["DEV"]["systems"]["ours"]["overall"]
    assert [overall[name]["count"] for name in ("ter", "f1", "sim", "p808")] == [4] * 4
