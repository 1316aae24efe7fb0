import zipfile

import numpy as np
import pytest
import torch
import yaml

from espnet2_realtse.audio import read_audio
from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.recognizers import RecognizerSpec, load_recognizer, whisper
from espnet2_realtse.tables import read_rows
from espnet2_realtse.transcripts import token_error_rate
from tests.judging import say
from tests.pretrained.judge_models import make_transducer
from tests.signals import voice


def test_a_sherpa_transducer_is_decoded_from_its_float_files(tmp_path):
    make_transducer(tmp_path)
    recognize = load_recognizer(RecognizerSpec(kind="transducer", model=str(tmp_path)))
    assert recognize([say(["red", None, "dog"]) * 4, voice(1)[:10]], "en") == ["LOW HIGH", ""]
    (tmp_path / "joiner-epoch-30-avg-1.onnx").write_text("half a download")
    with pytest.raises(InputError, match="damaged"):
        load_recognizer(RecognizerSpec(kind="transducer", model=str(tmp_path)))


def test_long_audio_is_cut_in_a_pause_and_nothing_is_lost():
    wave = np.ones(65 * 16000, "f4")
    wave[27 * 16000 : 28 * 16000] = 0
    parts = whisper.pieces(wave)
    assert len(parts[0]) // 16000 == 27 and max(map(len, parts)) <= 30 * 16000
    assert np.array_equal(np.concatenate(parts), wave)


def test_whisper_hears_real_speech_also_after_30_seconds_and_within_its_limit(shared, monkeypatch):
    rows = [
        row for row in read_rows(shared / "corpus/speech/manifest.tsv") if "LibriSpeech/test" in row["path"]
    ]
    rows = [row for row in rows if 4 < float(row["seconds"]) < 7][:2]
    first, second = (read_audio(shared / "corpus/speech" / row["path"]) for row in rows)
    recognize = load_recognizer(RecognizerSpec())
    *texts, silence = recognize([first, np.pad(second, (30 * 16000, 0))[: 60 * 16000], first * 0], "en")
    for row, text in zip(rows, texts, strict=True):
        assert token_error_rate(row["transcript"], text, "en", normalize_reference=True).ter < 0.4
    assert silence == ""
    features = recognize.processor(first, sampling_rate=16000, return_tensors="pt").input_features
    assert recognize._text(recognize.network.generate(features, language="en")[0]) == texts[0]
    monkeypatch.setattr(whisper, "ENGLISH_TOKENS_A_SECOND", 0)
    [short] = recognize([first], "en")
    assert texts[0].startswith(short) and 0 < len(short.split()) <= whisper.SPARE_TOKENS
    with pytest.raises(InputError, match="does not know the language 'xx'"):
        recognize([first], "xx")


def test_an_espnet_pack_decodes_with_its_own_sentencepiece_model(tmp_path, monkeypatch):
    import sentencepiece
    from espnet2.tasks.asr import ASRTask

    (tmp_path / "exp").mkdir()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["yes no"] * 9),
        model_prefix=tmp_path / "exp/bpe",
        model_type="word",
        vocab_size=5,
        minloglevel=2,
    )
    np.savez(tmp_path / "exp/stats.npz", count=1, sum=np.zeros(80), sum_square=np.ones(80))
    monkeypatch.chdir(tmp_path)
    args = ASRTask.get_parser().parse_args([])
    vars(args).update(
        token_list=["<blank>", "<unk>", "▁yes", "▁no", "<sos/eos>"],
        bpemodel="exp/bpe.model",
        normalize="global_mvn",
        normalize_conf={"stats_file": "exp/stats.npz"},
        encoder_conf={"num_layers": 1, "hidden_size": 4, "output_size": 4},
        model_conf={"ctc_weight": 1.0},
    )
    tensors = ASRTask.build_model(args).state_dict()
    tensors["ctc.ctc_lo.bias"][2] = 50  # always "yes"
    (tmp_path / "exp/config.yaml").write_text(yaml.safe_dump(vars(args)))
    meta = {"yaml_files": {"asr_train_config": "exp/config.yaml"}, "files": {"asr_model_file": "exp/asr.pth"}}

    def load():
        torch.save(tensors, tmp_path / "exp/asr.pth")
        with zipfile.ZipFile(tmp_path / "asr.zip", "w") as pack:
            pack.writestr("meta.yaml", yaml.safe_dump(meta))
            for path in (tmp_path / "exp").iterdir():
                pack.write(path, f"exp/{path.name}")
        return load_recognizer(RecognizerSpec(kind="espnet", model=str(tmp_path / "asr.zip")))

    monkeypatch.chdir(tmp_path / "exp")  # where the config's relative paths lead nowhere
    assert load()([voice(0.5), voice(1)[:10]], "en") == ["yes", "yes"]
    del tensors["ctc.ctc_lo.bias"]
    with pytest.raises(InputError, match=r"ctc_lo\.bias is missing"):
        load()
    (tmp_path / "exp/config.yaml").write_text(yaml.safe_dump(vars(args) | {"frontend": "s3prl"}))
    with pytest.raises(InputError, match="frontend is 's3prl'"):
        load()
