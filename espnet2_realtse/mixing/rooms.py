"""Room responses by FRA-RIR (Luo and Yu, 2022, arXiv 2208.04101), in WeSep's single-microphone form.

The original places impulses at 64 times the sample rate and resamples. Adding a windowed sinc for each
impulse at 16 kHz gives the same response for a small part of the work.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from espnet2_realtse.audio import SAMPLE_RATE, Wave

type Floats = npt.NDArray[np.float64]

SOUND_SPEED = 340.0  # m/s
SMALLEST_ROOM, LARGEST_ROOM = (3.0, 3.0, 2.5), (10.0, 6.0, 4.0)  # m
WALL_DISTANCE = 0.5
SOURCE_DISTANCE = (0.2, 5.0)
IMAGES = (1024, 4096)
TAPS, PHASES = 16, 64


class Room(NamedTuple):
    size: Floats
    microphone: Floats
    rt60: float


class Response(NamedTuple):
    wave: Wave
    direct: int  # the sample at which the direct sound arrives


def _position(size: Floats, rng: np.random.Generator) -> Floats:
    return WALL_DISTANCE + rng.random(3) * (size - 2 * WALL_DISTANCE)


def draw_room(rt60: tuple[float, float], rng: np.random.Generator) -> Room:
    size = rng.uniform(SMALLEST_ROOM, LARGEST_ROOM)
    return Room(size, _position(size, rng), rng.uniform(*rt60))


def draw_impulses(room: Room, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Delays in samples and gains of a source at a random place: the direct sound first, then its images."""
    direct = 0.0
    while not SOURCE_DISTANCE[0] <= direct <= SOURCE_DISTANCE[1]:
        direct = float(np.linalg.norm(_position(room.size, rng) - room.microphone))
    volume_per_surface = 0.5 / np.sum(1 / room.size)
    reflection = np.sqrt(1 - (1 - np.exp(-0.16 * volume_per_surface / room.rt60)) ** 2)
    reach = SOUND_SPEED * room.rt60
    most_reflections = (np.log10(reach) - 3) / np.log10(reflection)

    count = rng.integers(IMAGES[0], IMAGES[1] + 1)
    ratios = 1 + (reach / direct - 2) * np.sqrt(rng.random(count))
    distances = ratios * direct
    jitter = rng.uniform(-2, 2, count) * np.sqrt(np.sqrt(ratios))
    reflections = np.maximum(1, 1 + (most_reflections - 1) * distances / reach + jitter)
    gains = np.exp(np.log(reflection) * reflections) / distances
    return np.append(direct, distances) * SAMPLE_RATE / SOUND_SPEED, np.append(1 / direct, gains)


@cache
def _filters() -> tuple[Floats, tuple[Floats, Floats]]:
    """The interpolating sinc at each fractional delay, (TAPS, PHASES), and the 80 Hz high-pass."""
    from scipy.signal import butter

    time = np.arange(TAPS)[:, None] - (TAPS // 2 - 1) - np.arange(PHASES) / PHASES
    return np.sinc(time) * np.cos(np.pi * time / TAPS) ** 2, butter(2, 80, "highpass", fs=SAMPLE_RATE)


def render_impulses(delays: Floats, gains: Floats, length: int) -> Wave:
    from scipy.signal import lfilter

    sincs, high_pass = _filters()
    whole, phase = np.divmod(np.rint(delays * PHASES).astype(np.int64), PHASES)
    values = sincs.take(phase, axis=1)
    values *= gains
    lead = TAPS // 2 - 1
    impulses = np.bincount((np.arange(TAPS)[:, None] + whole).ravel(), values.ravel(), length + lead)
    return lfilter(*high_pass, impulses[lead : lead + length]).astype(np.float32)


def simulate_response(room: Room, rng: np.random.Generator) -> Response:
    """The response lasts `room.rt60` and keeps the time that sound takes to arrive."""
    delays, gains = draw_impulses(room, rng)
    return Response(render_impulses(delays, gains, int(room.rt60 * SAMPLE_RATE)), round(delays[0]))
