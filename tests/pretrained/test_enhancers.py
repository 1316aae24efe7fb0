import os

import numpy as np
import onnx
import pytest
import torch
import yaml

from espnet2_realtse.audio import resample, write_audio
from espnet2_realtse.errors import InputError
from espnet2_realtse.losses import snr
from espnet2_realtse.pretrained.enhancers import EnhancerConfig, load_enhancer
from espnet2_realtse.pretrained.enhancers.base import ModelEnhancer
from tests.signals import agreement_db, voice

CLEAN = voice(2) * (np.arange(32000) % 16000 < 9000)
NOISY = CLEAN + np.random.default_rng(1).normal(0, 0.03, len(CLEAN)).astype(np.float32)


def load(kind, model=None, **settings):
    return load_enhancer(EnhancerConfig(kind=kind, model=model and str(model), **settings))


@pytest.mark.parametrize("length", [0, 1, 16000, 48000, 48001, 80000, 80001, 130000])
def test_pieces_join_without_a_seam(length):
    class Halving(ModelEnhancer):
        def enhance_piece(self, piece):
            assert len(piece) < 50000
            return piece[:-200] / 2

    wave = voice(9)[:length]
    np.testing.assert_allclose(
        Halving(EnhancerConfig(kind="wiener", piece_seconds=3))(wave), wave / 2, atol=1e-7
    )


def test_the_wiener_filter_lowers_noise_and_keeps_silence():
    enhancer = load("wiener")
    assert agreement_db(CLEAN, enhancer(NOISY)) > agreement_db(CLEAN, NOISY) + 4
    assert not enhancer(0 * NOISY).any()
    assert enhancer(NOISY[:50]).shape == (50,)


def test_a_folder_gives_the_file_of_that_name(tmp_path):
    write_audio(tmp_path / "deep" / "utt.1.FLAC", resample(CLEAN, 16000, 48000)[:-300], 48000)
    enhancer = load("folder", tmp_path)
    assert agreement_db(CLEAN, enhancer(NOISY, "utt.1")) > 35
    with pytest.raises(InputError, match=r"holds no other\.wav"):
        enhancer(NOISY, "other")
    with pytest.raises(InputError, match=r"lasts 1\.99 s"):
        enhancer(NOISY[:16000], "utt.1")
    write_audio(tmp_path / "utt.1.wav", CLEAN)
    changed = load("folder", tmp_path)
    assert changed.identity != enhancer.identity
    with pytest.raises(InputError, match="keep one"):
        changed(NOISY, "utt.1")


def write_gtcrn_lookalike(path, **metadata):
    """Has the inputs and metadata of sherpa-onnx's GTCRN, and halves the spectrum."""
    shapes = {
        "mix": [1, 257, 1, 2],
        "conv": [2, 1, 16, 16, 33],
        "tra": [2, 3, 1, 1, 16],
        "inter": [2, 1, 33, 16],
    }
    inputs, outputs = (
        [
            onnx.helper.make_tensor_value_info(name + end, onnx.TensorProto.FLOAT, s)
            for name, s in shapes.items()
        ]
        for end in ("", "_out")
    )
    nodes = [onnx.helper.make_node("Mul", [name, "half"], [f"{name}_out"]) for name in shapes]
    half = onnx.numpy_helper.from_array(np.float32(0.5), "half")
    graph = onnx.helper.make_graph(nodes, "halving", inputs, outputs, [half])
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 13)])
    metadata |= {f"{name}_cache_shape": ",".join(map(str, shapes[name])) for name in ("conv", "tra", "inter")}
    metadata |= {"sample_rate": "16000", "version": "1", "window_type": "hann_sqrt"}
    onnx.helper.set_model_props(
        model, metadata | {"n_fft": "512", "hop_length": "256", "window_length": "512"}
    )
    onnx.save(model, path)
    return path


def test_a_sherpa_denoiser_keeps_length_and_timing(tmp_path):
    enhancer = load("sherpa", write_gtcrn_lookalike(tmp_path / "gtcrn.onnx", model_type="gtcrn"))
    assert agreement_db(NOISY[:20001] / 2, enhancer(NOISY[:20001])) > 60


def test_a_file_that_sherpa_would_abort_on_is_refused(tmp_path):
    (tmp_path / "text.onnx").write_text("<html>not found</html>")
    for name, cause in {"text": "not an ONNX", "other": "not a GTCRN", "missing": "no such file"}.items():
        write_gtcrn_lookalike(tmp_path / "other.onnx", model_type="vits")
        with pytest.raises(InputError, match=cause):
            load("sherpa", tmp_path / f"{name}.onnx")


@pytest.fixture(scope="module")
def trained():
    """The config and weights of a tiny ESPnet enhancer that has learnt to clean NOISY."""
    from espnet2.tasks.enh import EnhancementTask

    args = EnhancementTask.get_parser().parse_args([])
    args.encoder_conf = args.decoder_conf = {"n_fft": 256, "hop_length": 128}
    args.separator_conf = {"num_spk": 1, "layer": 1, "unit": 8, "rnn_type": "lstm"}
    args.model_conf = {"normalize_variance": False}
    torch.manual_seed(0)
    model = EnhancementTask.build_model(args)
    optimiser = torch.optim.Adam(model.parameters(), 0.05)
    noisy, clean, lengths = torch.tensor(NOISY)[None], torch.tensor(CLEAN)[None], torch.tensor([len(NOISY)])
    for _ in range(25):
        optimiser.zero_grad()
        (-snr(model.forward_enhance(noisy, lengths)[0][0], clean, lengths)).backward()
        optimiser.step()
    parts = ("encoder", "separator", "decoder")
    keys = [*parts, *(f"{part}_conf" for part in (*parts, "model")), "criterions", "init"]
    return {key: getattr(args, key) for key in keys}, model.state_dict()


@pytest.fixture
def pack(tmp_path, monkeypatch):
    from espnet2.main_funcs.pack_funcs import pack

    def write(settings, weights):
        monkeypatch.chdir(tmp_path)
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(settings))
        torch.save(weights, "best.pth")
        pack({"model_file": "best.pth"}, {"train_config": "config.yaml"}, "enhancer.zip")
        return tmp_path / "enhancer.zip"

    return write


def test_an_espnet_pack_enhances(trained, pack):
    enhancer = load("espnet", pack(*trained))
    assert agreement_db(CLEAN, enhancer(NOISY)) > agreement_db(CLEAN, NOISY) + 4
    assert load("espnet", pack(*trained), rate=8000)(NOISY[:1001]).shape == (1001,)


def test_an_espnet_pack_loads_strictly(trained, pack):
    settings, weights = trained
    with pytest.raises(InputError, match=r"enhancer\.zip.*separator\.linear\.0\.bias is missing"):
        load("espnet", pack(settings, {k: v for k, v in weights.items() if k != "separator.linear.0.bias"}))
    with pytest.raises(InputError, match="cannot build"):
        load("espnet", pack({**settings, "separator": "unheard_of"}, weights))


def test_an_espnet_pack_runs_no_code(trained, pack, tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="pickled code"):
        load("espnet", pack(trained[0], {"weight": Planted()}))
    assert not (tmp_path / "ran").exists()
