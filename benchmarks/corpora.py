"""Stage 1: listing a large corpus, transcoding, and making the demo corpus. All on one core."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from shutil import which

import av
import joblib
import numpy as np

from benchmarks.timing import Row, cpu_seconds
from espnet2_realtse import corpora
from espnet2_realtse.audio import SAMPLE_RATE, write_audio
from espnet2_realtse.corpora.transcoding import transcode

FILES = 20_000


def _sound(seconds: float) -> np.ndarray:
    return 0.1 * np.random.default_rng(0).standard_normal(round(seconds * SAMPLE_RATE), np.float32)


def make_tree(root: Path, files: int) -> None:
    """VoxCeleb2's layout and proportions, with a hard link for each clip."""
    for number in range(files):
        if number % 10_000 == 0:
            write_audio(source := root / f".source{number}.wav", _sound(8))
        folder = root / "dev" / "wav" / f"id{number // 180:05}" / f"video{number // 9:06}"
        if number % 9 == 0:
            folder.mkdir(parents=True)
        (folder / f"{number % 9:05}.wav").hardlink_to(source)


def _listing(folder: Path) -> Iterator[Row]:
    from lhotse import RecordingSet

    make_tree(folder / "corpus", FILES)
    plain = cpu_seconds(
        lambda: RecordingSet.from_dir(folder / "corpus" / "dev", "*.wav").to_file(folder / "r.jsonl")
    )
    for run in ("first", "second"):
        ours = cpu_seconds(
            lambda: corpora.prepare({"VOXCELEB2": str(folder / "corpus")}, folder / "data", folder)
        )
        yield Row(f"Stage 1 on {FILES} files, {run} run; plain: lhotse's manifest of them", "s", ours, plain)


def _transcoding(folder: Path, files: int = 20) -> Row:
    from resource import RUSAGE_CHILDREN, getrusage

    sources = [folder / f"{number}.m4a" for number in range(files)]
    with av.open(sources[0], "w") as container:
        stream = container.add_stream("aac", SAMPLE_RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(_sound(8)[None], "fltp", "mono")
        frame.sample_rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    for source in sources[1:]:
        source.hardlink_to(sources[0])
    ours = cpu_seconds(lambda: transcode({str(path): f"{path}.flac" for path in sources}, folder, "clips"))
    before = sum(getrusage(RUSAGE_CHILDREN)[:2])
    for path in sources if which("ffmpeg") else ():
        subprocess.run(["ffmpeg", "-v", "error", "-i", path, f"{path}.plain.flac"], check=True)
    plain = sum(getrusage(RUSAGE_CHILDREN)[:2]) - before
    return Row(
        "Transcode 8 s of AAC; plain: one ffmpeg a file", "ms", 1e3 * ours / files, 1e3 * plain / files
    )


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name, joblib.parallel_config("sequential"):
        folder = Path(name)
        yield from _listing(folder)
        yield _transcoding(folder)
        yield Row(
            "Make the demo corpus", "s", cpu_seconds(lambda: corpora.prepare({}, folder / "demo", folder))
        )
