"""Consecutive stretches of one signal on several threads, each a stage behind the one before it."""

from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

import torch

from espnet2_realtse.layers.threads import spread

type Take = Callable[[], Any]
type Give = Callable[[Any], None]


def relay[T, R](
    work: Callable[[T, Take, Give], R], items: Sequence[T], states: Sequence[Any]
) -> tuple[list[R], list[Any]]:
    """Returns `work(item, take, give)` for each item, and the stages' last states.

    For each stage in turn, `work` takes the state that the item before has left, and gives the new one.
    With gradients, it all happens in this thread.

    >>> relay(lambda item, take, give: give(take() + item), "bc", ["a"])
    ([None, None], ['abc'])
    """
    if len(items) == 1 or torch.is_grad_enabled():
        results = []
        for item in items:
            take, states = iter(states).__next__, []
            results.append(work(item, take, states.append))
        return results, list(states)
    queues: list[SimpleQueue[Any]] = [SimpleQueue() for _ in range(len(items) + 1)]
    for state in states:
        queues[0].put(state)

    def run(index: int) -> R:
        try:
            return work(items[index], queues[index].get, queues[index + 1].put)
        finally:
            # After an error, the next item must fail too, and not wait for ever.
            for _ in states:
                queues[index + 1].put(None)

    return list(spread(run, range(len(items)))), [queues[-1].get() for _ in states]
