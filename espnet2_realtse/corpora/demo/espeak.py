"""Speech with word times from eSpeak NG, through the library that espeakng-loader ships."""

import ctypes
import os
import re
from typing import Any, NamedTuple

import espeakng_loader
import numpy as np

from espnet2_realtse.audio import SAMPLE_RATE, Wave, resample
from espnet2_realtse.corpora.records import Word
from espnet2_realtse.errors import InputError

# From speak_lib.h.
_SYNCHRONOUS, _DO_NOT_EXIT = 2, 0x8000
_RATE, _VOLUME, _PITCH = 1, 2, 3
_END_OF_EVENTS, _WORD_EVENT = 0, 1


class _Event(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int),
        ("message", ctypes.c_uint),
        ("character", ctypes.c_int),  # counted from 1
        ("length", ctypes.c_int),
        ("milliseconds", ctypes.c_int),
        ("sample", ctypes.c_int),
        ("user_data", ctypes.c_void_p),
        ("id", ctypes.c_void_p),
    )


_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.POINTER(_Event))


class Voice(NamedTuple):
    name: str  # one of eSpeak's variants
    pitch: int = 50  # 0 to 99
    words_per_minute: int = 160


def _word_times(text: str, starts: dict[int, float], end: float) -> list[Word]:
    """eSpeak says "in the" as one word, so a word without a start takes its share by characters."""
    words = list(re.finditer(r"\S+", text))
    known = sorted({0: 0.0, **starts, len(text): end}.items())
    times = np.interp([*(word.start() for word in words), len(text)], *np.transpose(known)).tolist()
    return [Word(times[n], times[n + 1], word[0]) for n, word in enumerate(words)]


class Synthesizer:
    """The library's state is global, so use one at a time."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(espeakng_loader.get_library_path())
        data = espeakng_loader.get_data_path()
        self._rate = self._library.espeak_Initialize(_SYNCHRONOUS, 1000, os.fsencode(data), _DO_NOT_EXIT)
        if self._rate <= 0:
            raise InputError(f"{data}: eSpeak NG cannot load its data from here; is the path very long?")
        self._chunks: list[bytes] = []
        self._starts: dict[int, float] = {}
        self._callback = _Callback(self._receive)
        self._library.espeak_SetSynthCallback(self._callback)
        self._library.espeak_ng_SetRandSeed(ctypes.c_long(0))

    def _receive(self, samples: int | None, count: int, events: Any) -> int:
        if samples:
            self._chunks.append(ctypes.string_at(samples, 2 * count))
        for event in events:
            if event.type == _END_OF_EVENTS:
                break
            if event.type == _WORD_EVENT:
                self._starts[event.character - 1] = event.milliseconds / 1000
        return 0

    def say(self, text: str, voice: Voice) -> tuple[Wave, list[Word]]:
        """Speak ASCII text without punctuation. The speech fills the wave, whose peak is 0.5."""
        if self._library.espeak_SetVoiceByName(f"en-us+{voice.name}".encode()):
            raise InputError(f"eSpeak NG has no voice {voice.name}; reinstall espeakng-loader")
        # At full volume some variants clip.
        for parameter, value in ((_RATE, voice.words_per_minute), (_PITCH, voice.pitch), (_VOLUME, 50)):
            self._library.espeak_SetParameter(parameter, value, 0)
        self._chunks, self._starts = [], {}
        self._library.espeak_Synth(text.encode(), ctypes.c_size_t(len(text) + 1), 0, 1, 0, 0, None, None)
        samples = np.frombuffer(b"".join(self._chunks), np.int16).astype(np.float32)
        peak = np.abs(samples).max()
        samples = samples[: np.flatnonzero(np.abs(samples) > peak / 200)[-1] + 1]
        wave = resample(0.5 / peak * samples, self._rate)
        return wave, _word_times(text, self._starts, len(wave) / SAMPLE_RATE)
