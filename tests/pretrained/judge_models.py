"""Tiny models in the formats of the official judges, whose behaviour is known."""

from argparse import Namespace

import kaldiio
import numpy as np
import onnx
import onnx.parser
import torch
from fireredvad.core.detect_model import DetectModel


def save_onnx(path, graph, constants=(), **metadata):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(v, name) for name, v in dict(constants).items()
    )
    onnx.helper.set_model_props(model, metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)


def make_transducer(folder):
    """Every half second, says LOW or HIGH where 300 Hz or 2500 Hz is loud."""
    weights = np.zeros((80, 3), "f4")
    weights[8:12, 1], weights[47:51, 2] = 0.25, 0.25
    encoder = """encoder (float[N, T, 80] x, int64[N] x_lens) => (float[N, U, 3] out, int64[N] out_lens)
        <int64[1] start = {25}, int64[1] end = {1000000}, int64[1] axis = {1},
         int64[1] step = {50}, int64[1] more = {24}> {
        picked = Slice(x, start, end, axis, step)
        out = MatMul(picked, weights)
        rounded = Add(x_lens, more)
        out_lens = Div(rounded, step) }"""
    decoder = """decoder (int64[N, 2] y) => (float[N, 3] out) {
        context = Cast<to = 1>(y)
        out = MatMul(context, zeros) }"""
    joiner = (
        "joiner (float[N, 3] heard, float[N, 3] said) => (float[N, 3] logit) { logit = Add(heard, said) }"
    )
    save_onnx(folder / "encoder-epoch-30-avg-1.onnx", encoder, {"weights": weights})
    zeros = {"zeros": np.zeros((2, 3), "f4")}
    save_onnx(folder / "decoder-epoch-30-avg-1.onnx", decoder, zeros, vocab_size="3", context_size="2")
    save_onnx(folder / "joiner-epoch-30-avg-1.onnx", joiner)
    (folder / "encoder-epoch-30-avg-1.int8.onnx").write_text("must not be read")
    (folder / "tokens.txt").write_text("<blk> 0\n▁LOW 1\n▁HIGH 2\n", encoding="utf-8")


def make_wespeaker(path):
    """The embedding is each bin's largest feature."""
    graph = """embedder (float[B, T, 80] feats) => (float[B, 80] embs) {
        embs = ReduceMax<axes = [1], keepdims = 0>(feats) }"""
    save_onnx(path, graph)


def make_firered(folder):
    """Takes a frame for speech where its mean log energy exceeds 5."""
    sizes = Namespace(idim=80, odim=1, R=1, M=1, H=1, P=1, N1=2, S1=1, N2=1, S2=1, dropout=0.0)
    tensors = DetectModel(sizes).state_dict()
    for name, tensor in tensors.items():
        tensor.fill_(0 if "bias" in name or "filter" in name else 1 / tensor.shape[1])
    tensors["out.bias"].fill_(-5)
    folder.mkdir(parents=True)
    torch.save({"args": sizes, "model_state_dict": tensors}, folder / "model.pth.tar")
    kaldiio.save_mat(str(folder / "cmvn.ark"), np.array([[0.0] * 80 + [1], [1] * 80 + [0]]))
