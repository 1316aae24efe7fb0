import pytest
import torch

from espnet2_realtse.errors import InputError
from espnet2_realtse.weights import load_strictly, read_weights


def test_pickled_code_is_refused_and_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save({"weight": Touch()}, tmp_path / "model.pth")
    with pytest.raises(InputError, match="pickled code"):
        read_weights(tmp_path / "model.pth")
    assert not (tmp_path / "touched").exists()


def test_a_truncated_file_is_named(tmp_path):
    path = tmp_path / "model.pth"
    torch.save(torch.nn.Linear(9, 9).state_dict(), path)
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(InputError, match=r"model\.pth: damaged"):
        read_weights(path)


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({}, "weight is missing"),
        ({"weight": torch.ones(2, 2), "bias": torch.ones(2)}, "bias is not part"),
        ({"weight": torch.ones(2, 3)}, r"weight has shape \[2, 3\]"),
        ({"weight": torch.full((2, 2), torch.nan)}, "weight holds NaN"),
    ],
)
def test_a_wrong_tensor_is_named(tensors, cause):
    with pytest.raises(InputError, match=cause):
        load_strictly(torch.nn.Linear(2, 2, bias=False), tensors, "model.pth")
