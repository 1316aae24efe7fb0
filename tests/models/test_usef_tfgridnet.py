import torch

from espnet2_realtse.models import build_extractor
from espnet2_realtse.models.usef_tfgridnet import GridBlock, UsefConfig
from tests.signals import agreement_db, voice


def espnet_weights(block, bins):
    """Our block's weights under the names, and in the layout, of ESPnet's."""
    weights = {}
    for name, unit in {"intra": block.frequency, "inter": block.time}.items():
        weights |= {f"{name}_norm.weight": unit.gain, f"{name}_norm.bias": unit.bias}
        weights |= unit.lstm.state_dict(prefix=f"{name}_rnn.")
        weights |= unit.projection.state_dict(prefix=f"{name}_linear.")
    attention = block.attention
    for linear, activation, norm, part in [
        ("attn_conv_Q", "attn_norm_Q.act", "attn_norm_Q", attention.query),
        ("attn_conv_K", "attn_norm_K.act", "attn_norm_K", attention.key),
        ("attn_conv_V", "attn_norm_V.act", "attn_norm_V", attention.value),
        ("attn_concat_proj.0", "attn_concat_proj.1", "attn_concat_proj.2", attention.output),
    ]:
        weights |= part.linear.state_dict(prefix=f"{linear}.") | {
            f"{activation}.weight": part.activation.weight
        }
        for name, values in {"gamma": part.weight, "beta": part.bias}.items():
            weights[f"{norm}.{name}"] = values.view(part.heads, bins, -1).mT
    return weights


@torch.no_grad()
def test_the_block_equals_espnets():
    from espnet2.enh.separator.tfgridnetv2_separator import GridNetV2Block

    torch.manual_seed(0)
    bins = 53  # with the frames below, every part needs more than one tile
    ours = GridBlock(UsefConfig(channels=8, units=8, query_size=100), bins)
    for parameter in ours.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    theirs = GridNetV2Block(16, 1, 1, bins, 8, n_head=4, approx_qk_dim=100)
    weights = espnet_weights(ours, bins)
    theirs.load_state_dict({name: weights[name].reshape(x.shape) for name, x in theirs.state_dict().items()})
    x = torch.randn(2, 150, bins, 16)
    expected = theirs(x.movedim(3, 1)).movedim(1, 3)
    for layer in ours.layers():
        x = layer(x)
    assert agreement_db(expected, x) > 100


@torch.no_grad()
def test_the_estimate_follows_the_mixtures_level_and_not_the_enrollments():
    model = build_extractor("usef_tfgridnet", {"channels": 4, "units": 4, "blocks": 1}, "test")
    mixture, enrollment = (torch.from_numpy(voice(0.2, pitch))[None] for pitch in (100, 170))
    loud = model(mixture, model.enroll(enrollment, torch.tensor([3200])))
    quiet = model(mixture / 1000, model.enroll(enrollment * 30, torch.tensor([3200])))
    assert agreement_db(loud, quiet * 1000) > 80
