import time

import pytest
import torch

from espnet2_realtse.layers.relay import relay


@pytest.fixture(autouse=True)
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    with torch.no_grad():
        yield
    torch.set_num_threads(before)


def append_to_both(item, take, give):
    time.sleep(0.02 if item == "a" else 0)
    give(take() + item)
    if item == "!":
        raise ArithmeticError
    give(take() + item.upper())
    return item


def test_each_stage_sees_the_items_in_order():
    assert relay(append_to_both, "abcde", ["", ""]) == (list("abcde"), ["abcde", "ABCDE"])


def test_an_error_arrives_and_leaves_no_thread_waiting():
    with pytest.raises(ArithmeticError):
        relay(append_to_both, "a!cde", ["", ""])
