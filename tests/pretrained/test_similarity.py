import kaldi_native_fbank as kaldi
import numpy as np
import pytest
import torch

from espnet2_realtse.audio import read_audio
from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.similarity import EmbedderSpec, cosine, load_embedder
from tests.pretrained.judge_models import make_wespeaker
from tests.signals import voice


@pytest.fixture(scope="module")
def resemblyzer():
    return load_embedder(EmbedderSpec())


def test_wespeaker_gets_the_challenges_features(tmp_path):
    options, wave = kaldi.FbankOptions(), voice(1)
    options.frame_opts.dither, options.frame_opts.window_type, options.mel_opts.num_bins = 0, "hamming", 80
    fbank = kaldi.OnlineFbank(options)
    fbank.accept_waveform(16000, (wave * 32768).tolist())
    features = np.array([fbank.get_frame(index) for index in range(fbank.num_frames_ready)])
    make_wespeaker(tmp_path / "model.onnx")
    embed = load_embedder(EmbedderSpec(kind="wespeaker", model=str(tmp_path / "model.onnx")))
    assert embed(wave) == pytest.approx((features - features.mean(0)).max(0), abs=2e-3)


@pytest.mark.parametrize("kind", ["wespeaker", "resemblyzer"])
def test_a_damaged_model_is_named(tmp_path, kind):
    (tmp_path / "model").write_text("half a download")
    with pytest.raises(InputError, match=r"model: .*damaged"):
        load_embedder(EmbedderSpec(kind=kind, model=str(tmp_path / "model")))


def test_resemblyzer_tells_real_speakers_apart_whatever_the_level_and_pauses(resemblyzer, shared):
    speakers = sorted((shared / "corpus/speech/LibriSpeech/test").iterdir())[:4]
    clips = [[read_audio(path, end=4) for path in sorted(each.rglob("*.flac"))[:2]] for each in speakers]
    enrolled = [resemblyzer(first) for first, _ in clips]
    for index, (_, second) in enumerate(clips):
        heard = resemblyzer(np.pad(second, 80000) * 0.02)
        assert np.argmax([cosine(heard, each) for each in enrolled]) == index
        assert cosine(heard, resemblyzer(second)) > 0.95


def test_resemblyzer_gives_a_padded_batch_the_same_embeddings_and_finite_gradients(resemblyzer):
    waves = [voice(3), voice(0.01, pitch=200), voice(1) * 0]
    batch = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, waves)), True, 0.5).requires_grad_()
    embeddings = resemblyzer.differentiable()(batch, torch.tensor(list(map(len, waves))))
    assert embeddings.detach().numpy() == pytest.approx(np.stack(list(map(resemblyzer, waves))), abs=1e-4)
    embeddings.sum().backward()
    assert batch.grad.isfinite().all() and batch.grad[0].any()
