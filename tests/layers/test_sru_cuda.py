import os
import subprocess
import sys

import pytest
import torch

pytest.importorskip("triton")

CHECK = "import torch; from espnet2_realtse.layers.sru_cuda import check_kernels as c; c(torch.device('cpu'))"


def test_kernels_equal_the_plain_form_in_tritons_interpreter():
    # Triton reads the variable when it is imported, so this needs a process of its own.
    result = subprocess.run(
        [sys.executable, "-c", CHECK],
        env=os.environ | {"TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_kernels_equal_the_plain_form_on_the_gpu():
    from espnet2_realtse.layers.sru import plain_recurrence, recurrence

    shapes = [(2, 70, 58, 2, 3, 16), (2, 70, 58, 2, 16), (2, 2, 4, 16), (2, 70, 2, 16)]
    inputs = [torch.randn(shape, device="cuda") for shape in shapes]
    torch.testing.assert_close(recurrence(*inputs), plain_recurrence(*inputs), atol=1e-3, rtol=1e-3)
