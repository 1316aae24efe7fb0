import copy

import pytest
import torch

from espnet2_realtse.errors import InputError
from espnet2_realtse.models import build_extractor, load_pretrained_parts
from espnet2_realtse.models.bsrnn import BsrnnConfig
from espnet2_realtse.models.conditioners import Conditioner, ConditionerConfig
from espnet2_realtse.models.usef_tfgridnet import UsefConfig
from tests.parity import read_case, write_folder
from tests.signals import agreement_db, voice

WAVES = torch.stack([torch.from_numpy(voice(0.3, pitch)) for pitch in (100, 190)])
LENGTHS = torch.tensor([4800, 4000])


def conditioner(**parts):
    torch.manual_seed(0)
    return Conditioner(ConditionerConfig.parse(parts, "test"), channels=32, bands=5, window=128, hop=64)


def tiny_bsrnn(encoder):
    return build_extractor("bsrnn", {"channels": 4, "blocks": 1, "conditioner": {"encoder": encoder}}, "test")


def switched_on(config):
    return {name for name, part in config.conditioner if part}


def test_settings_change_the_papers_cues_key_by_key():
    deep = BsrnnConfig(conditioner={"encoder": {"frozen": False}, "embedding": True, "tfmap": False})
    assert switched_on(deep) == {"encoder", "embedding", "context"}
    assert (deep.conditioner.encoder.architecture, deep.conditioner.embedding.fusion) == (
        "ecapa1024",
        "multiply",
    )
    assert switched_on(BsrnnConfig(conditioner={"embedding": None, "context": False})) == {"tfmap"}
    assert switched_on(UsefConfig(conditioner={"cross_attention": {"heads": 2}})) == {"cross_attention"}
    assert switched_on(UsefConfig(conditioner={"cross_attention": None, "embedding": {}})) == {
        "encoder",
        "embedding",
    }


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"embedding": None}, "no cue is on"),
        ({"encoder": None}, "need an encoder"),
        ({"tf_map": True}, "did you mean 'tfmap'"),
        ({"encoder": {"architecture": "small", "pretrained": "a/b"}}, "no pretrained weights"),
        ({"encoder": {"pretrained": None, "frozen": "perhaps"}}, "frozen: Input should be a valid boolean"),
        ({"cross_attention": {"heads": 5}, "embedding": None}, "5 heads do not divide 32 channels"),
    ],
)
def test_settings_that_cannot_work_are_refused(parts, cause):
    with pytest.raises(InputError, match=cause):
        conditioner(**parts)


@pytest.mark.parametrize("remove_mean", [False, True])
def test_the_small_encoder_hears_voices_and_not_levels(remove_mean):
    encoder = conditioner(encoder={"architecture": "small", "remove_mean": remove_mean}).encoder
    embeddings = encoder(WAVES, LENGTHS)
    assert agreement_db(embeddings, encoder(WAVES / 1000, LENGTHS)) > 80
    assert agreement_db(*embeddings) < 20


def test_film_starts_near_the_identity():
    model, features = conditioner(encoder={"architecture": "small"}), torch.randn(2, 3, 5, 32)
    assert 8 < agreement_db(features, model.fuse(features, model.enroll(WAVES, LENGTHS, None))) < 30


def test_a_sharp_tfmap_of_the_enrollment_itself_is_its_magnitude():
    model = conditioner(embedding=None, tfmap={"sharpness": 1e4})
    spectrum, _ = model.tfmap.stft.analyse_centred(WAVES[:1])
    plane = model.planes(spectrum, model.enroll(3 * WAVES[:1], LENGTHS[:1], None))
    assert agreement_db(spectrum.norm(dim=3, keepdim=True), plane) > 35


@pytest.mark.parametrize("frozen", [None, False])
def test_a_pretrained_encoder_is_loaded_and_by_default_never_changes(frozen, shared, tmp_path):
    config, tensors, _ = read_case(shared, "wespeaker_ecapa512")
    folder = str(write_folder(tmp_path, config, tensors))
    model = tiny_bsrnn({"architecture": "ecapa512", "pretrained": folder, "frozen": frozen})
    load_pretrained_parts(model)
    before = copy.deepcopy(model.conditioner.encoder.state_dict())
    assert all(before[name].equal(tensor) for name, tensor in tensors.items())

    model.train()(WAVES, model.enroll(WAVES, LENGTHS)).square().sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.1, weight_decay=0.1).step()
    changed = {
        name for name, x in model.conditioner.encoder.state_dict().items() if not x.equal(before[name])
    }
    assert changed == (set() if frozen is None else set(before))


@pytest.mark.parametrize("speed", [0.5, 0.95, 1.07])
def test_other_speeds_move_the_enrollments_pitch_except_in_training(speed):
    model, heard = conditioner(embedding=None, cross_attention={"other_speeds": [speed]}), []

    def encode(wave, lengths):
        heard.append(wave[0, : lengths[0]])
        return torch.randn(1, 3, 5, 32), torch.tensor([2])

    def tone(hertz, samples):
        return torch.sin(2 * torch.pi * hertz / 16000 * torch.arange(samples))

    enrollment = tone(5000, 2000)[None], torch.tensor([2000])
    assert model.eval().enroll(*enrollment, encode)["attention_valid"].tolist() == [[True, True, False] * 2]
    assert len(heard[1]) == int(2000 / speed)
    assert agreement_db(tone(5000 * speed, len(heard[1]))[40:-40], heard[1][40:-40]) > 50
    model.enroll(tone(100, 96000)[None], torch.tensor([96000]), encode)
    assert [len(wave) for wave in heard[2:]] == [96000, int(80000 / speed)]
    assert model.train().enroll(*enrollment, encode)["attention_valid"].shape == (1, 3)


def test_a_gate_is_refused_where_the_cue_is_concatenated():
    with pytest.raises(InputError, match="gated is not for this extractor"):
        build_extractor("usef_tfgridnet", {"conditioner": {"cross_attention": {"gated": True}}}, "test")


def test_the_weights_of_another_architecture_are_refused(shared, tmp_path):
    config, tensors, _ = read_case(shared, "wespeaker_ecapa512")
    model = tiny_bsrnn(
        {"architecture": "resnet34", "pretrained": str(write_folder(tmp_path, config, tensors))}
    )
    with pytest.raises(
        InputError, match=r"does not fit the resnet34 encoder: tensor conv1\.weight is missing"
    ):
        load_pretrained_parts(model)
