"""When the target speaks, judged by how much of the mixture the extractor lets through."""

import re

import numpy as np

from espnet2_realtse.audio import Wave
from espnet2_realtse.spans import Spans, at_least, merge

FRAME_SECONDS = 0.01
_SMOOTHING = 11  # frames
_MIN_SHARE = 10 ** (-15 / 10)  # of the mixture's power: less is what remains of other voices
_MIN_LEVEL = 10 ** (-35 / 10)  # of the power of the mixture's loud frames: less is a pause
_MIN_PAUSE, _MIN_TURN = 0.3, 0.15  # seconds


class PowerMeter:
    """Keeps the power of each frame of a signal that arrives in pieces: 1.4 MB an hour."""

    def __init__(self, rate: int) -> None:
        self.size = round(FRAME_SECONDS * rate)
        self.frame_seconds = self.size / rate
        self._waiting = np.zeros(0, np.float32)
        self._powers = [self._waiting]

    def add(self, piece: Wave) -> None:
        audio = np.concatenate([self._waiting, piece])
        whole = len(audio) - len(audio) % self.size
        self._powers.append(audio[:whole].reshape(-1, self.size).var(axis=1))
        self._waiting = audio[whole:]

    def smoothed(self) -> np.ndarray:
        powers = np.pad(np.concatenate(self._powers), _SMOOTHING // 2)
        return np.convolve(powers, np.ones(_SMOOTHING) / _SMOOTHING, "valid")


def find_turns(speech: PowerMeter, mixture: PowerMeter) -> Spans:
    """The (start, end) of the target's turns, in seconds."""
    kept, heard = speech.smoothed(), mixture.smoothed()
    if not heard.any():
        return np.zeros((0, 2))
    loud = np.quantile(heard[heard > 0], 0.95)
    active = (heard > 0) & (kept > np.maximum(_MIN_SHARE * heard, _MIN_LEVEL * loud))
    edges = np.flatnonzero(np.diff(active, prepend=False, append=False)) * speech.frame_seconds
    return at_least(merge(edges.reshape(-1, 2).tolist(), gap=_MIN_PAUSE), _MIN_TURN)


def format_rttm(recording: str, turns: Spans) -> str:
    """
    >>> format_rttm("team call", np.array([[1.0, 2.5]]))
    'SPEAKER team_call 1 1.000 1.500 <NA> <NA> target <NA> <NA>\\n'
    """
    name = re.sub(r"[\s\udc80-\udcff]", "_", recording)  # spaces, and bytes of a file name that are not UTF-8
    return "".join(f"SPEAKER {name} 1 {a:.3f} {b - a:.3f} <NA> <NA> target <NA> <NA>\n" for a, b in turns)
