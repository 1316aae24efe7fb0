"""Columns of an index that worker processes read without a copy, whether they were forked or spawned.

Python objects would not do: reading one writes its reference count, and so copies its page.
"""

from array import array
from collections.abc import Iterable, Sequence
from multiprocessing.context import get_spawning_popen
from multiprocessing.sharedctypes import RawArray
from typing import Any

import numpy as np
import numpy.typing as npt

from espnet2_realtse import spans
from espnet2_realtse.spans import Spans, SpansLike


class Shared:
    """A flat array in shared memory."""

    def __init__(self, values: npt.NDArray[Any]) -> None:
        self._memory = RawArray("b", max(values.nbytes, 1))
        self._dtype, self._size = values.dtype, values.size
        self.values[:] = values.ravel()

    @property
    def values(self) -> npt.NDArray[Any]:
        return np.frombuffer(self._memory, self._dtype, self._size)

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Shared memory can be handed over only while a process is being started.
        return super().__reduce_ex__(protocol) if get_spawning_popen() else (Shared, (self.values,))


class Ragged:
    """Rows of different lengths, end to end."""

    def __init__(self, flat: npt.NDArray[Any], lengths: npt.ArrayLike) -> None:
        self._flat = Shared(flat)
        self._offsets = Shared(np.append(0, np.cumsum(lengths, dtype=np.int64)))

    def __len__(self) -> int:
        return len(self._offsets.values) - 1

    def row(self, index: int) -> npt.NDArray[Any]:
        start, end = self._offsets.values[index : index + 2]
        return self._flat.values[start:end]


class Strings(Ragged):
    def __init__(self, strings: Iterable[str]) -> None:
        flat, lengths = bytearray(), array("q")
        for string in strings:
            flat += (encoded := string.encode())
            lengths.append(len(encoded))
        super().__init__(np.frombuffer(flat, np.uint8), lengths)

    def __getitem__(self, index: int) -> str:
        return self.row(index).tobytes().decode()


class SpanRows(Ragged):
    @classmethod
    def of(cls, rows: Sequence[SpansLike]) -> "SpanRows":
        return cls(spans.join(rows), [2 * len(row) for row in rows])

    def __getitem__(self, index: int) -> Spans:
        return spans.as_spans(self.row(index))
