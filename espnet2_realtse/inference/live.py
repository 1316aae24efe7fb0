"""Live sources of 16-bit samples, and the loop that passes them through a stream."""

import queue
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from espnet2_realtse.audio import Wave
from espnet2_realtse.errors import InputError
from espnet2_realtse.inference.output import Limiter, to_pcm
from espnet2_realtse.inference.stream import Stream

_PIECES_A_SECOND = 125  # 8 ms, so that a block of whole hops is handed over as soon as it is full
_BACKLOG_SECONDS = 5


def pipe_samples(pipe: Any) -> Iterator[np.ndarray]:
    """Yield whatever has arrived, without waiting for more."""
    if pipe.peek(4)[:4] in (b"RIFF", b"fLaC", b"OggS"):
        raise InputError("standard input: starts with a file header; send raw samples (-t raw, or -f s16le)")
    data = b""
    while arrived := pipe.read1(2**16):
        data += arrived
        yield np.frombuffer(data, "<i2", len(data) // 2)
        data = data[len(data) - len(data) % 2 :]


def microphone_samples(device: str, rate: int) -> Iterator[np.ndarray]:
    """Yield until interrupted. `device` is a number, part of a name, or empty for the default."""
    try:
        import sounddevice
    except (ModuleNotFoundError, OSError) as error:
        raise InputError(f"microphone: needs the [microphone] extra and PortAudio ({error})") from error
    pieces: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()
    try:
        microphone = sounddevice.InputStream(
            samplerate=rate,
            blocksize=rate // _PIECES_A_SECOND,
            device=int(device) if device.isdigit() else device or None,
            channels=1,
            dtype="int16",
            latency="low",
            callback=lambda samples, *_: pieces.put(samples.copy()),
        )
    except (sounddevice.PortAudioError, ValueError) as error:
        raise InputError(f"microphone: cannot be opened: {' '.join(str(error).split())}") from error
    with microphone:
        while True:
            arrived = [pieces.get() for _ in range(max(pieces.qsize(), 1))]
            if len(arrived) > _BACKLOG_SECONDS * _PIECES_A_SECOND:
                raise InputError("microphone: the model falls behind on this machine; choose a smaller one")
            yield np.concatenate(arrived)


def relay(source: Iterable[np.ndarray], stream: Stream, sink: BinaryIO) -> None:
    limit = Limiter(stream.rate)

    def send(speech: Wave) -> None:
        sink.write(to_pcm(limit(speech)).tobytes())
        sink.flush()

    for samples in source:
        send(stream.push(samples))
    send(stream.flush())
