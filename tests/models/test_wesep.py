import pytest
import torch

from espnet2_realtse.config import merge
from espnet2_realtse.errors import InputError
from espnet2_realtse.models import build_extractor, is_wesep_folder, load_wesep
from tests.parity import read_case, write_folder
from tests.signals import agreement_db

PARAMETERS = {
    "spk_emb": 27_617_800,
    "spk_emb_causal": 25_049_608,
    "tfmap_context": 29_810_314,
    "tfmap_context_causal": 27_242_122,
}


@pytest.mark.parametrize("name", PARAMETERS)
@torch.no_grad()
def test_parity_with_the_official_baselines(name, shared, tmp_path):
    config, tensors, arrays = read_case(shared, f"wesep_{name}")
    assert not is_wesep_folder(tmp_path)
    # WeSep's averaging of checkpoints turns BatchNorm's counters into floats.
    write_folder(tmp_path, config, {"models": [{key: tensor.float() for key, tensor in tensors.items()}]})
    assert is_wesep_folder(tmp_path)
    loaded = load_wesep(tmp_path)
    # As a run that fine-tunes it would.
    model = build_extractor("bsrnn", loaded.config.model_dump(mode="json"), "test")
    model.load_state_dict(loaded.state_dict())
    assert sum(parameter.numel() for parameter in model.parameters()) == PARAMETERS[name]
    cue = model.enroll(arrays["enrolment"][None], torch.tensor(arrays["enrolment"].shape))
    assert agreement_db(arrays["output"], model(arrays["mixture"][None], cue)[0]) > 80


def test_faulty_tensors_are_named_as_in_the_checkpoint(shared, tmp_path):
    config, tensors, _ = read_case(shared, "wesep_spk_emb")
    del tensors["sep_model.band_masker.mask.17.3.bias"]
    tensors |= {"sep_model.subband_norm.BN.31.1.weight": torch.ones(2), "spk_ft.other": torch.ones(2)}
    with pytest.raises(InputError) as error:
        load_wesep(write_folder(tmp_path, config, {"models": [tensors]}))
    assert "mask.17.3.bias is missing" in str(error.value)
    assert "BN.31.1.weight has shape [2], not [128, 16, 1]" in str(error.value)
    assert "spk_ft.other is not part of the model" in str(error.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"separator": {"sr": 8000}}, "separator.sr is 8000"),
        ({"speaker": {"features": {"usef": {"enabled": True}}}}, "usef.enabled is True"),
        ({"speaker": {"features": {"spkemb": {"fusion": "concat"}}}}, "spkemb.fusion is 'concat'"),
        ({"speaker": {"features": {"spkemb": {"enabled": False}}}}, "no cue is on"),
        ({"separator": {"feature_dim": 4, "num_repeat": 1}}, "not a WeSep checkpoint"),
    ],
)
def test_other_wesep_models_are_refused(change, cause, shared, tmp_path):
    config = merge(read_case(shared, "wesep_spk_emb")[0], {"model_args": {"tse_model": change}})
    with pytest.raises(InputError, match=cause):
        load_wesep(write_folder(tmp_path, config, {}))
