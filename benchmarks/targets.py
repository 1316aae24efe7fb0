"""How well projection recovers a speaker's far-field image, on rendered meetings, and what stage 2 costs."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import fftconvolve

from benchmarks.timing import Row, cpu_seconds
from espnet2_realtse.audio import SAMPLE_RATE, Wave, read_audio, to_samples, write_audio
from espnet2_realtse.datadir import Sources, read_table, write_table
from espnet2_realtse.mixing.rooms import draw_room, simulate_response
from espnet2_realtse.targets import TargetsConfig, collect_targets, prepare_targets
from espnet2_realtse.targets.alignment import excerpt

SPEECH = Path(__file__).resolve().parents[2] / "shared/corpus/speech/LibriSpeech/dev"
TURN = (1.0, 5.0)
SECONDS = 6.0
COUNT = 40
CROSSTALK_DB, NOISE_DB = -20, -20


class Meeting(NamedTuple):
    far: Wave
    headset: Wave
    image: Wave  # of the target in the far-field channel


def _at_level(wave: np.ndarray, reference: np.ndarray, decibels: float) -> np.ndarray:
    return wave * (np.std(reference) / np.std(wave) * 10 ** (decibels / 20))


def render(voices: Sequence[Wave], offset: float, taps: int | None, rng: np.random.Generator) -> Meeting:
    """The first voice has a turn, and the second talks over it as loudly. The headset is `offset` s late.

    The target's path is a simulated room; with `taps`, only that many samples from the direct sound on.
    """
    length, room = to_samples(SECONDS), draw_room((0.1, 0.4), rng)
    start, end = map(to_samples, TURN)
    target, rival = (excerpt(voice[: end - start], -start, length - start) for voice in voices)
    path, direct = simulate_response(room, rng)
    image = fftconvolve(target, path[: direct + taps] if taps else path)[:length]
    far = image + _at_level(fftconvolve(rival, simulate_response(room, rng).wave)[:length], image, 0)
    far += _at_level(rng.standard_normal(length), image, NOISE_DB)
    crosstalk = fftconvolve(rival, simulate_response(room, rng).wave)[:length]
    headset = target + _at_level(crosstalk, target, CROSSTALK_DB)
    headset = excerpt(headset, -to_samples(offset), length - to_samples(offset))
    scale = 0.3 / np.abs(far).max()
    return Meeting(
        *(w.astype(np.float32) for w in (far * scale, headset / np.abs(headset).max() / 2, image * scale))
    )


def write_meetings(folder: Path, meetings: Sequence[Meeting]) -> Sources:
    names = [f"m{index:03}" for index in range(len(meetings))]
    for name, meeting in zip(names, meetings, strict=True):
        write_audio(folder / "audio" / f"{name}.wav", meeting.far)
        write_audio(folder / "audio" / f"{name}-headset.wav", meeting.headset)
    write_table(folder / "wav.scp", {name: folder / "audio" / f"{name}.wav" for name in names})
    write_table(folder / "closetalk.scp", {f"{n}/a": folder / "audio" / f"{n}-headset.wav" for n in names})
    write_table(folder / "reco2dur", dict.fromkeys(names, SECONDS))
    write_table(folder / "segments", {name: f"{name} {TURN[0]} {TURN[1]}" for name in names})
    write_table(folder / "utt2spk", dict.fromkeys(names, "a"))
    return Sources(meetings=folder)


def recover(meetings: Sequence[Meeting], folder: Path, **settings: object) -> tuple[list[float], list[str]]:
    """Run stage 2. Gives each pseudo-target's SNR against the true image in dB, and its verdict."""
    values = {"enhancer": {"kind": "wiener"}, "projection": {"recognizer": None, **settings}}
    config, sources = TargetsConfig.parse(values, "benchmark"), write_meetings(folder / "meetings", meetings)
    prepare_targets(config, sources, folder / "dump")
    projected = collect_targets(config, sources, folder / "dump").projected
    tracks = map(read_audio, read_table(projected / "wav.scp").values())
    ratios = [snr(meeting.image, track) for meeting, track in zip(meetings, tracks, strict=True)]
    return ratios, list(read_table(projected / "verdicts").values())


def snr(image: Wave, estimate: Wave) -> float:
    return float(10 * np.log10(np.sum(image**2) / np.sum((image - estimate) ** 2)))


def real_meetings(count: int, taps: int | None, speech: Path = SPEECH) -> list[Meeting]:
    """Between LibriSpeech speakers, with offsets spread from -200 to 200 ms."""
    rng, speakers = np.random.default_rng(0), [sorted(s.rglob("*.flac")) for s in sorted(speech.iterdir())]
    meetings = []
    for offset in np.linspace(-0.2, 0.2, count):
        chosen = [speakers[index] for index in rng.choice(len(speakers), 2, replace=False)]
        voices = [read_audio(files[rng.integers(len(files))]) for files in chosen]
        meetings.append(render(voices, offset, taps, rng))
    return meetings


def _case(name: str, path_taps: int | None, **settings: object) -> Iterator[Row]:
    meetings = real_meetings(COUNT, path_taps)
    with tempfile.TemporaryDirectory() as folder:
        seconds = cpu_seconds(lambda: recover(meetings, Path(folder), **settings))
        ratios, verdicts = recover(meetings, Path(folder), **settings)
    yield Row(f"{name}: far-field channel, median", "dB", np.median([snr(m.image, m.far) for m in meetings]))
    yield Row(f"{name}: pseudo-target, median", "dB", np.median(ratios))
    yield Row(f"{name}: pseudo-target, worst", "dB", min(ratios))
    yield Row(f"{name}: kept", f"of {COUNT}", sum(verdict.startswith("kept") for verdict in verdicts))
    yield Row(f"{name}: Wiener enhancer, no recogniser", "RTF", seconds / COUNT / (TURN[1] - TURN[0]))


def measure() -> Iterator[Row]:
    if SPEECH.is_dir():
        yield from _case("Projection, path of 7 ms", 7 * SAMPLE_RATE // 1000)
        yield from _case("Projection, whole room", None)
        yield from _case("Projection, whole room, 3200 taps", None, taps=3200)
