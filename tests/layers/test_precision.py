from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from espnet2_realtse.errors import InputError
from espnet2_realtse.layers.precision import computing, is_reduced, resolve_precision


@pytest.mark.parametrize(
    ("bfloat16", "avx2", "expected"),
    [(True, True, "bfloat16"), (False, True, "int16"), (False, False, "float32")],
)
def test_auto_follows_the_processor(monkeypatch, bfloat16, avx2, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: bfloat16)
    monkeypatch.setattr(torch.cpu, "_is_avx2_supported", lambda: avx2)
    assert resolve_precision("auto", "cpu") == expected
    assert resolve_precision("float32", "cpu") == "float32"


def test_unusable_precisions_are_refused():
    with pytest.raises(InputError, match="did you mean 'bfloat16'"):
        resolve_precision("bfloat", "cpu")
    with pytest.raises(InputError, match="is for the CPU"):
        resolve_precision("int16", "cuda")


def test_a_precision_holds_in_its_own_block_and_thread_alone():
    with computing("bfloat16", "cpu"), ThreadPoolExecutor(1) as pool:
        assert is_reduced() and torch.is_autocast_enabled("cpu")
        assert not pool.submit(is_reduced).result()
        with computing("float32", "cpu"):
            assert not is_reduced() and not torch.is_autocast_enabled("cpu")
    assert not is_reduced()
