"""Holding a layer's kernels to its plain form."""

import contextlib

import torch
from torch.utils._pytree import tree_leaves

from espnet2_realtse.layers import kernels
from espnet2_realtse.layers.kernels.arrays import to_tensors
from espnet2_realtse.layers.precision import computing
from tests.signals import agreement_db


def perturbed(layer):
    """Fresh gains are one and fresh biases zero, which would hide a kernel that ignores them."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return layer


def _leaves(tree):
    """A pass on arrays leaves arrays in its state."""
    return [to_tensors(leaf) for leaf in tree_leaves(tree)]


def assert_agree(expected, actual, decibels):
    for wanted, found in zip(_leaves(expected), _leaves(actual), strict=True):
        if torch.is_tensor(wanted) and wanted.any():
            assert agreement_db(wanted, found) > decibels
        else:
            torch.testing.assert_close(found, wanted)


def assert_kernels_equal_plain(run, inputs):
    """`run()` gives the same tensors in training and in inference, and `inputs` get the same gradients."""
    results = []
    for form in (kernels.plain_forms, contextlib.nullcontext):
        with form():
            outputs = run()
            torch.manual_seed(0)
            parts = [part for part in tree_leaves(outputs) if torch.is_tensor(part)]
            loss = sum((part * torch.randn(part.shape)).sum() for part in parts)
            results.append((outputs, torch.autograd.grad(loss, inputs)))
    (expected, expected_gradients), (outputs, gradients) = results
    assert_agree(expected, outputs, 90)
    assert_agree(expected_gradients, gradients, 60)
    with torch.inference_mode():
        assert_agree(expected, run(), 90)
        with computing("int16", "cpu"):
            assert_agree(expected, run(), 50)
