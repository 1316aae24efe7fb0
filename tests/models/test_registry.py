import os
import re

import pytest
import torch

from espnet2_realtse.errors import InputError
from espnet2_realtse.models import EXTRACTORS, Extractor, build_extractor, register, registry
from tests.conftest import ROOT
from tests.models.test_extractors import CUES, ENCODER, NO_CUE, enroll, stream, waves
from tests.signals import agreement_db


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """The file that docs/new_extractor.md has the reader write."""
    monkeypatch.setattr(registry, "EXTRACTORS", {name: EXTRACTORS[name] for name in ("swiftnet", "bsrnn")})
    monkeypatch.delenv("REALTSE_PLUGINS", raising=False)
    page = (ROOT / "docs" / "new_extractor.md").read_text()
    (tmp_path / "masking_gru.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    return tmp_path / "masking_gru.py"


@pytest.mark.parametrize(("name", "count"), [("usef_tfgridnet", 16_013_949), ("bsrnn", 47_250_122)])
def test_the_defaults_have_the_papers_sizes(name, count):
    assert sum(parameter.numel() for parameter in build_extractor(name, None, "test").parameters()) == count


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("usef_tfgridnet", {"channels": 24, "units": 8, "blocks": 2}),
        ("bsrnn", {"channels": 8, "blocks": 2, "conditioner": ENCODER}),
    ],
)
@torch.no_grad()
def test_an_untrained_offline_model_passes_half_the_mixture(name, sizes):
    torch.manual_seed(0)
    model, mixture = build_extractor(name, sizes, "test"), waves(3000, 100)
    assert agreement_db(mixture / 2, model(mixture, enroll(model, 120))) > 10


@pytest.mark.parametrize("cues", CUES)
def test_the_documented_extractor_trains_and_streams_with_every_cue(cues, plugin, monkeypatch):
    monkeypatch.setenv("REALTSE_PLUGINS", os.pathsep.join(["json", str(plugin)]))
    model = build_extractor("masking_gru", {"units": 8, "conditioner": NO_CUE | ENCODER | CUES[cues]}, "test")
    target = waves(1500, 120)
    mixture, optimizer, losses = target + waves(1500, 290), torch.optim.Adam(model.parameters(), 0.03), []
    for _ in range(5):
        losses.append((model(mixture, enroll(model, 120)) - target).square().mean())
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.9 * losses[0]
    cue = enroll(model, 120)
    assert agreement_db(model(mixture, cue), stream(model, mixture, cue, blocks=1)) > 80


def test_a_config_cannot_name_code(plugin, monkeypatch):
    monkeypatch.syspath_prepend(plugin.parent)
    for name in ("masking_gru", "masking_gru.MaskingGru", "masking_gru:MaskingGru", str(plugin)):
        with pytest.raises(InputError, match=r"^pack\.zip: unknown extractor .*\$REALTSE_PLUGINS"):
            build_extractor(name, {}, "pack.zip")
    assert "masking_gru" not in registry.EXTRACTORS


def test_mistakes_get_one_line(plugin, monkeypatch):
    with pytest.raises(InputError, match="did you mean 'bsrnn'"):
        build_extractor("brsnn", {}, "a.yaml")
    with pytest.raises(
        InputError, match=r"^a\.yaml: extractor_conf: unknown key 'block'; did you mean 'blocks'"
    ):
        build_extractor("bsrnn", {"block": 2}, "a.yaml")
    with pytest.raises(InputError, match="each band needs at least one bin"):
        build_extractor("bsrnn", {"window": 64, "hop": 32}, "a.yaml")
    with pytest.raises(InputError, match="exists already"):
        register("bsrnn")(Extractor)
    monkeypatch.setenv("REALTSE_PLUGINS", str(plugin.with_name("absent.py")))
    with pytest.raises(InputError, match=r"REALTSE_PLUGINS: cannot import .*absent\.py"):
        build_extractor("masking_gru", {}, "a.yaml")
