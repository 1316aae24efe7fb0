import pytest
import torch
import torch.nn.functional as F

from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.speaker_encoders import load_wespeaker
from espnet2_realtse.pretrained.speaker_encoders.ecapa import Ecapa
from espnet2_realtse.pretrained.speaker_encoders.resnet import ResNet34
from tests.parity import read_case, write_folder
from tests.signals import agreement_db, voice


@pytest.mark.parametrize("name", ["resnet34", "ecapa512", "ecapa1024"])
def test_parity_with_wespeaker_even_when_padded(name, shared, tmp_path):
    config, tensors, arrays = read_case(shared, f"wespeaker_{name}")
    encoder = load_wespeaker(
        write_folder(tmp_path, config, tensors | {"projection.weight": torch.ones(9, 4)})
    )
    wave, lengths = arrays["enrolment"][None], torch.tensor(arrays["enrolment"].shape)
    assert agreement_db(arrays["fbank"].squeeze(), encoder.fbank(wave, lengths)[0][0]) > 80
    for padding in (0, 2345):
        embedding = encoder(F.pad(wave, (0, padding), value=0.3), lengths)
        assert agreement_db(arrays["embedding"].squeeze(), embedding[0]) > 80


@pytest.mark.parametrize(
    "build", [lambda: ResNet34(8, 16), lambda: Ecapa(16, 8, 16)], ids=["resnet", "ecapa"]
)
def test_training_ignores_padding_and_gradients_reach_even_silent_audio(build):
    waves = torch.stack([torch.from_numpy(voice(0.3, pitch)) for pitch in (100, 150, 230)])
    waves[2], lengths = 0, torch.tensor([4800, 3000, 200])
    results = []
    for padding in (0, 1700):
        torch.manual_seed(0)
        encoder, padded = build().train(), F.pad(waves, (0, padding), value=0.3).requires_grad_()
        embeddings = encoder(padded, lengths)
        embeddings.square().sum().backward()
        assert padded.grad.isfinite().all()
        assert padded.grad[0].any()
        variances = [value for name, value in encoder.state_dict().items() if name.endswith("running_var")]
        results.append(torch.cat([embeddings.flatten(), *variances]))
    assert agreement_db(*results) > 70
    assert encoder(waves[:1], lengths[:1]).isfinite().all()


def test_a_folder_that_does_not_fit_is_refused(shared, tmp_path):
    config, tensors, _ = read_case(shared, "wespeaker_ecapa512")
    with pytest.raises(InputError, match=r"config\.yaml: the speaker encoder is 'CAMPPlus', not one of"):
        load_wespeaker(write_folder(tmp_path, config | {"model": "CAMPPlus"}, {}))
    with pytest.raises(InputError, match=r"avg_model\.pt: tensor linear\.bias has shape \[3\], not \[192\]"):
        load_wespeaker(write_folder(tmp_path, config, tensors | {"linear.bias": torch.ones(3)}))
    (tmp_path / "avg_model.pt").unlink()
    with pytest.raises(InputError, match="expected the weights in avg_model"):
        load_wespeaker(tmp_path)
