import os
import platform
import subprocess
import sys

import pytest

# Without "avx2" among the features, the tile is written in portable vectors, which run anywhere.
VALUES = """
import numpy as np
from espnet2_realtse.layers.kernels import simd

simd.FEATURES, simd.REGISTER = {"avx512vnni"}, 16
from espnet2_realtse.layers.kernels.matrix import Matrix

x, weight = (np.random.default_rng(rows).standard_normal((rows, 48), np.float32) for rows in (53, 32))
np.testing.assert_allclose(Matrix(weight).apply(x), x @ weight.T, atol=0.01)
"""

ASSEMBLY = """
import numba
from espnet2_realtse.layers.kernels.simd import store
from espnet2_realtse.layers.kernels.tiles import multiply_tile

@numba.njit((numba.int32[::1], numba.int32[:, ::1], numba.float32[:, ::1]))
def product(tile, panel, y):
    for row, sums in enumerate(multiply_tile(tile, panel, y[0])):
        store(sums, y, row, 0)

print(product.inspect_asm(product.signatures[0]))
"""


def run(script, **settings):
    return subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings, text=True)


def test_the_wide_tile_gives_the_same_products(tmp_path):
    run(VALUES, NUMBA_CACHE_DIR=str(tmp_path))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs LLVM's x86 target")
@pytest.mark.parametrize(
    ("processor", "features", "register"),
    [("sapphirerapids", "+avx512f,+avx512bw,+avx512vnni", "zmm"), ("alderlake", "+avxvnni", "ymm")],
)
def test_tiles_compile_to_vnni_alone(processor, features, register):
    assembly = run(ASSEMBLY, NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES=f"+avx2,+fma,{features}")
    assert f"vpdpwssd\t%{register}" in assembly
    assert "vpmaddwd" not in assembly
