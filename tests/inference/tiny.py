"""Tiny seeded models, in memory and as experiment folders."""

import torch
import yaml

from espnet2_realtse.config import Settings
from espnet2_realtse.inference import ExtractSpeech
from espnet2_realtse.inference.torch_engine import TorchEngine
from espnet2_realtse.models import Extractor, build_extractor
from tests.signals import voice

SMALL_ENCODER = {"architecture": "small", "width": 8, "layers": 1, "embedding_size": 8, "mel_bins": 16}
SWIFTNET = {
    "window": 32,
    "hop": 16,
    "channels": 8,
    "hidden": 8,
    "passes": 1,
    "sru_layers": 1,
    "unfold": 3,
    "heads": 2,
    "lookahead_layers": 1,
    "lookahead_units": 4,
    "memory_seconds": 0.1,
    "conditioner": {"encoder": SMALL_ENCODER},
}
USEF = {"window": 32, "hop": 16, "channels": 4, "blocks": 1, "units": 4, "heads": 2, "query_size": 16}
BSRNN = {"bands": [[2, 1000]], "channels": 8, "blocks": 1, "conditioner": {"encoder": SMALL_ENCODER}}
MODELS = {
    "swiftnet": ("swiftnet", SWIFTNET),
    "usef": ("usef_tfgridnet", USEF),
    "bsrnn": ("bsrnn", BSRNN),
    "causal_bsrnn": ("bsrnn", BSRNN | {"causal": True}),
}
ONLINE, OFFLINE = ["swiftnet", "causal_bsrnn"], ["usef", "bsrnn"]

MIXTURE = voice(1) + voice(1, pitch=210, seed=1)
ENROLLMENT = voice(1, seed=2)


class GainConfig(Settings):
    pass


class Gain(Extractor):
    """Scales the mixture, so that tests of everything around a model know the right answer."""

    def __init__(self, gain=0.5, block_size=None):
        super().__init__(GainConfig())
        self.gain = torch.nn.Parameter(torch.tensor(float(gain)))
        self.block_size, self.delay = block_size, 40 if block_size else 0
        self.enrolled = 0

    def enroll(self, wave, lengths):
        self.heard, self.enrolled = wave[0].tolist(), self.enrolled + 1
        return {"level": wave.abs().mean(1)}

    def initial_state(self, batch):
        return (torch.zeros(batch, self.delay),) if self.block_size else ()

    def step(self, audio, cue, state):
        if not self.block_size:
            return self.gain * audio, state
        return self.gain * torch.cat([*state, audio[:, : -self.delay]], 1), (audio[:, -self.delay :],)


def tiny_model(kind="swiftnet", seed=0):
    torch.manual_seed(seed)
    model = build_extractor(*MODELS[kind], kind).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    return model


def extractor(model, threads=None):
    return ExtractSpeech(TorchEngine(model, "cpu", threads, "float32"), "tiny")


@torch.no_grad()
def as_in_validation(model, mixture=MIXTURE, enrollment=ENROLLMENT):
    cue = model.enroll(torch.from_numpy(enrollment)[None], torch.tensor([len(enrollment)]))
    return model(torch.from_numpy(mixture)[None], cue)[0].numpy()


def write_experiment(folder, kind="swiftnet", seed=0, **more):
    model = tiny_model(kind, seed)
    folder.mkdir(parents=True)
    config = {"extractor": MODELS[kind][0], "extractor_conf": model.config.model_dump(mode="json")}
    (folder / "config.yaml").write_text(yaml.safe_dump(config | {"realtse_format": 1} | more))
    torch.save({f"extractor.model.{k}": v for k, v in model.state_dict().items()}, folder / "model.pth")
    return folder
