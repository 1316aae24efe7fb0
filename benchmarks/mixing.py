"""On-the-fly mixing: examples a second, the index at VoxCeleb2's size, and crops from a long meeting."""

import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from benchmarks.timing import Row, cpu_seconds
from espnet2_realtse.audio import SAMPLE_RATE, Wave, read_audio, write_audio
from espnet2_realtse.datadir import Sources, write_table
from espnet2_realtse.mixing import Mixer, MixingConfig
from espnet2_realtse.mixing.rooms import Room, draw_impulses, draw_room, simulate_response
from tests.signals import voice

SIMULATED = {"routes": {"simulated": 1}, "cache_megabytes": 0}
UNTOUCHED = {"reverb_probability": 0, "noise_probability": 0}
UTTERANCES, SPEAKERS = 1_100_000, 6000


def _mixer(sources: Sources, **settings: object) -> Mixer:
    return Mixer(MixingConfig.parse(SIMULATED | settings, "benchmark"), sources, seed=0)


def _write_pool(folder: Path, waves: list[Wave], suffix: str) -> Path:
    """Four files a speaker."""
    names = [f"{index:03}" for index in range(len(waves))]
    for name, wave in zip(names, waves, strict=True):
        write_audio(folder / f"{name}.{suffix}", wave)
    write_table(folder / "wav.scp", {name: folder / f"{name}.{suffix}" for name in names})
    write_table(folder / "utt2spk", {name: int(name) // 4 for name in names})
    write_table(folder / "utt2dur", {name: len(waves[int(name)]) / SAMPLE_RATE for name in names})
    return folder


def _plain_response(room: Room, rng: np.random.Generator) -> np.ndarray:
    """FRA-RIR as published: impulses at 64 times the rate, resampled in two steps around the high-pass."""
    delays, gains = draw_impulses(room, rng)
    fine = np.bincount(np.rint(delays * 64).astype(int), gains, int(room.rt60 * SAMPLE_RATE) * 64)
    high_pass = signal.butter(2, 80, "highpass", fs=8 * SAMPLE_RATE)
    return signal.resample_poly(signal.lfilter(*high_pass, signal.resample_poly(fine, 1, 8)), 1, 8)


def _plain_example(speech: list[Path], noises: list[Path], rng: np.random.Generator) -> list[np.ndarray]:
    """Table I's amount of work, with whole files read and one transform for each source."""

    def read(files: list[Path], length: int) -> np.ndarray:
        return np.resize(read_audio(files[rng.integers(len(files))]), length)

    def degraded(count: int, length: int, reverb: float, noise: float) -> np.ndarray:
        waves, room = [read(speech, length) for _ in range(count)], draw_room((0.1, 0.7), rng)
        if rng.random() < reverb:
            waves = [signal.fftconvolve(wave, _plain_response(room, rng))[:length] for wave in waves]
        waves += [read(noises, length)] if rng.random() < noise else []
        total = sum(wave / np.std(wave) for wave in waves)
        return total / np.abs(total).max()

    return [degraded(rng.integers(2, 5), 48000, 1, 0.6), degraded(1, rng.integers(48000, 240000), 0.5, 0.5)]


def _milliseconds(mixer: Mixer, count: int = 150) -> float:
    return 1000 * cpu_seconds(lambda: [mixer.example(0, index) for index in range(count)], 2) / count


def _throughput(root: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    rooms = [draw_room((0.1, 0.7), rng) for _ in range(50)]
    ours, plain = (
        20 * cpu_seconds(lambda render=render: [render(room, rng) for room in rooms], 2)
        for render in (simulate_response, _plain_response)
    )
    yield Row("FRA-RIR response", "ms", ours, plain)
    speech = [voice(rng.uniform(4, 16), rng.uniform(90, 250), seed=seed) for seed in range(40)]
    noises = [rng.normal(0, 0.03, 15 * SAMPLE_RATE).astype(np.float32) for _ in range(8)]
    for suffix in ("flac", "wav"):
        folders = (
            _write_pool(root / suffix, speech, suffix),
            _write_pool(root / suffix / "noise", noises, suffix),
        )
        sources = Sources(folders[0], noise=folders[1])
        files = [sorted(folder.glob(f"*.{suffix}")) for folder in folders]
        plain = 25 * cpu_seconds(lambda files=files: [_plain_example(*files, rng) for _ in range(40)])
        yield Row(
            f"Simulated example of Table I, from {suffix.upper()}",
            "ms",
            _milliseconds(_mixer(sources)),
            plain,
        )
    yield Row("The same, with the corpus cached", "ms", _milliseconds(_mixer(sources, cache_megabytes=512)))
    long = {"routes": {"conversation": 1}, "chunk_seconds": 8, "enrollment": {"seconds": [10, 15]}}
    yield Row("Simulated conversation of 8 s, from WAV", "ms", _milliseconds(_mixer(sources, **long), 60))


def _megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1000


def _draw_in_worker(mixer: Mixer | None, report: multiprocessing.Queue) -> None:
    for index in range(200 if mixer else 0):
        mixer.example(0, index)
    report.put(_megabytes("RssAnon"))


def _load_index(folder: Path) -> tuple[float, float, float]:
    """In a fresh process: seconds, the peak in MB over that of the imports, and the MB that a worker adds."""
    before, start = _megabytes("VmRSS"), time.process_time()
    mixer = _mixer(Sources(speech=folder), mixture=UNTOUCHED, enrollment=UNTOUCHED)
    seconds, megabytes = time.process_time() - start, _megabytes("VmHWM") - before
    context, private = multiprocessing.get_context("spawn"), []
    for given in (None, mixer):
        worker = context.Process(target=_draw_in_worker, args=(given, report := context.Queue()))
        worker.start()
        private.append(report.get())
        worker.join()
    return seconds, megabytes, private[1] - private[0]


def _index(folder: Path) -> Iterator[Row]:
    """All lines name one file, by a path as long as VoxCeleb2's."""
    write_audio(audio := folder / "voxceleb2/dev/id00000/0123456789a/00000.flac", voice(8))
    for table in ("wav.scp", "utt2spk", "utt2dur", "utt2corpus"):
        with (folder / table).open("w") as file:
            for index in range(UTTERANCES):
                speaker = f"voxceleb2-id{index * SPEAKERS // UTTERANCES:05}"
                value = {"wav.scp": audio, "utt2spk": speaker, "utt2dur": 4 + index % 64000 / 16000}
                file.write(f"{speaker}-0123456789a-{index:07} {value.get(table, 'voxceleb2')}\n")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        seconds, megabytes, worker = fresh.submit(_load_index, folder).result()
    yield Row("Index of 1.1 million utterances: loading", "s", seconds)
    yield Row("The same: peak memory", "MB", megabytes)
    yield Row("The same: private memory of a worker, after 200 examples", "MB", worker)


def _meeting(folder: Path, minutes: int) -> Sources:
    """Eight channels. Four people take turns of 4 s."""
    folder.mkdir()
    minute = (np.repeat(voice(60)[:, None], 8, axis=1) * 32767).astype(np.int16)
    with soundfile.SoundFile(folder / "far.wav", "w", SAMPLE_RATE, 8) as file:
        for _ in range(minutes):
            file.write(minute)
    starts = range(0, 60 * minutes, 5)
    write_table(folder / "wav.scp", {"far": folder / "far.wav"})
    write_table(folder / "reco2dur", {"far": 60 * minutes})
    write_table(folder / "segments", {str(start): f"far {start} {start + 4}" for start in starts})
    write_table(folder / "utt2spk", {str(start): start // 5 % 4 for start in starts})
    return Sources(meetings=folder)


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        yield from _throughput(root)
        yield from _index(root / "index")
        for minutes in (2, 120):
            mixer = _mixer(_meeting(root / f"meeting{minutes}", minutes), routes={"real": 1})
            yield Row(f"Real example from {minutes} minutes of 8 channels", "ms", _milliseconds(mixer, 60))
