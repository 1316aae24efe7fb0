import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.kernels.strassen import LargeMatrix, multiply
from espnet2_realtse.layers.precision import computing
from espnet2_realtse.layers.products import matmul
from tests.forms import assert_agree
from tests.signals import agreement_db


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def product(x, weight, side):
    matrix, y = LargeMatrix(weight, side), np.empty((len(x), weight.shape[1]), np.float32)
    multiply(x, *matrix.arrays(), matrix.no_bias, False, y)
    return y


def agreement(expected, actual):
    return agreement_db(torch.from_numpy(expected), torch.from_numpy(actual))


@pytest.mark.parametrize("side", [1, 4])
@given(rows=st.integers(1, 100), inputs=st.sampled_from([16, 80, 1024]), outputs=st.sampled_from([16, 144]))
def test_every_row_keeps_55_db_whatever_the_level_of_the_others(side, rows, inputs, outputs):
    x = noise(rows, inputs) * np.logspace(-12, 12, rows, dtype=np.float32)[:, None]
    weight = noise(inputs, outputs)
    for expected, actual in zip(x @ weight, product(x, weight, side), strict=True):
        assert agreement(expected, actual) > 55


@pytest.mark.parametrize("side", [1, 4])
@pytest.mark.parametrize("width", [1, 16, 64, 1024])
@pytest.mark.parametrize("signs", ["same", "random"])
def test_the_largest_possible_numbers_and_sums_do_not_overflow(side, width, signs):
    x, weight = np.zeros((48, 1024), np.float32), np.zeros((1024, 64), np.float32)
    x[:, :width], weight[:width] = 1, 1
    if signs == "random":
        x, weight = x * np.sign(noise(48, 1)), weight * np.sign(noise(1, 64))
    assert agreement(x @ weight, product(x, weight, side)) > 55


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_a_fault_reaches_its_own_row_and_column_alone(fault):
    x, weight = noise(20, 128), noise(128, 64)
    clean = product(x, weight, 4)
    x[5, 7] = weight[9, 33] = fault
    y, spoilt = product(x, weight, 4), np.zeros((20, 64), bool)
    spoilt[5] = spoilt[:, 33] = True
    np.testing.assert_array_equal(~np.isfinite(y), spoilt)
    np.testing.assert_array_equal(y[~spoilt], clean[~spoilt])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("rows", "inner", "columns"), [(97, 516, 99), (100, 130, 2070), (128, 1100, 128)])
def test_matmul_and_its_gradients_equal_torchs(rows, inner, columns, transposed):
    torch.manual_seed(0)
    a = torch.randn(2, rows, inner, requires_grad=True)
    b = torch.randn(2, *(inner, columns)[:: -1 if transposed else 1], requires_grad=True)
    d_y = torch.randn(2, rows, columns)

    def results():
        y = matmul(a, b, transposed)
        with torch.no_grad():
            inferred = matmul(a, b, transposed)
        return y, inferred, *torch.autograd.grad(y, (a, b), d_y)

    with computing("int16", "cpu"):
        reduced = results()
        with kernels.plain_forms():
            exact = results()
    assert not torch.equal(exact[1], reduced[1])
    assert_agree(exact, reduced, 60)
