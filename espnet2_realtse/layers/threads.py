"""Sharing inference among threads. Our kernels use one each, and release Python's lock."""

import contextvars
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch


def _work_alone() -> None:
    torch.get_num_threads()  # A thread's first use of torch resets its count, so get that over with.
    torch.set_num_threads(1)


def spread[T, R](function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map`, on as many threads as torch may use, at the caller's precision and without gradients."""
    threads = torch.get_num_threads()
    if min(threads, len(items)) <= 1:
        yield from map(function, items)
        return
    context, inference = contextvars.copy_context(), torch.is_inference_mode_enabled()
    autocast = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")

    def work(item: T) -> R:
        with torch.inference_mode(inference), torch.no_grad(), torch.autocast("cpu", *autocast):
            return context.copy().run(function, item)

    try:
        with ThreadPoolExecutor(threads, initializer=_work_alone) as pool:
            yield from pool.map(work, items)
    finally:
        torch.set_num_threads(threads)  # The workers also changed what new threads start with.
