"""Scoring real speech with the portable judges, and all that surrounds the judges at the challenge's size."""

import multiprocessing
import os
import resource
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path
from unittest import mock

import torch

from benchmarks.dnsmos import official_loop
from benchmarks.timing import Row, cpu_seconds
from espnet2_realtse.audio import SAMPLE_RATE, audio_info, read_audio, write_audio
from espnet2_realtse.pairs import Pair, output_path
from espnet2_realtse.pretrained.recognizers import RecognizerSpec
from espnet2_realtse.pretrained.recognizers.whisper import Whisper
from espnet2_realtse.pretrained.similarity import EmbedderSpec, cosine, load_embedder
from espnet2_realtse.scoring import EvaluationSet, load_judges, score, write_results
from tests.judging import make_realt, stand_in_judges

SPEECH = Path(__file__).resolve().parents[2] / "shared/corpus/speech/LibriSpeech/dev"
SECONDS = 8


def real_pairs(folder: Path) -> list[Pair]:
    """Two mixtures, each with both voices as the target. The output keeps a little of the other voice."""
    paths = [path for path in sorted(SPEECH.rglob("*.flac")) if audio_info(path).seconds >= SECONDS]
    clips = [read_audio(path, end=SECONDS) for path in paths[:: len(paths) // 4][:4]]
    pairs = []
    for index, voices in enumerate(batched(clips, 2)):
        write_audio(mixture := folder / f"{index}.wav", mixed := sum(voices) / 2)
        for number, target in enumerate(voices):
            write_audio(enrollment := folder / f"{index}-{number}.wav", target)
            pair = Pair(
                id=enrollment.stem,
                dataset="dev",
                language="en",
                mixture_id=mixture.stem,
                mixture=str(mixture),
                enrollment=str(enrollment),
                duration=SECONDS,
                transcript="any text costs the same",
                activity=((0, SECONDS),),
            )
            write_audio(output_path(folder, pair), 0.4 * target + 0.1 * mixed)
            pairs.append(pair)
    return pairs


def score_plainly(pairs: list[Pair], folder: Path) -> None:
    """The same judges, each through its library's usual call, on each pair's output and mixture in turn."""
    import silero_vad

    whisper, detector = Whisper(RecognizerSpec().model), silero_vad.load_silero_vad(onnx=True)
    embed, dnsmos = load_embedder(EmbedderSpec()), official_loop()
    for pair in pairs:
        for wave in map(read_audio, (output_path(folder, pair), pair.mixture)):
            features = whisper.processor(wave, sampling_rate=SAMPLE_RATE, return_tensors="pt")
            whisper.network.generate(features.input_features, language="en")
            silero_vad.get_speech_timestamps(torch.from_numpy(wave), detector)
            cosine(embed(wave), embed(read_audio(pair.enrollment)))
            dnsmos(wave)


def at_scale(count: int) -> list[Row]:
    """Checks, cache, arithmetic, bootstrap and report, with judges that cost next to nothing."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pairs = make_realt(folder / "root", folder / "out", mixtures=count // 2, slots=8)
        test_set = EvaluationSet("DEV", pairs, {"ours": folder / "out"})
        with stand_in_judges(folder / "cache") as (judges, _):
            write_results(folder, [EvaluationSet("DEV", pairs[:2], test_set.outputs)], judges)  # the imports
            seconds = cpu_seconds(partial(write_results, folder, [test_set], judges))
        work = f"Score {count} pairs of 4 s and their mixtures, stand-in judges"
        return [
            Row(work, "CPU s", seconds),
            Row(f"{work}: peak memory", "MB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024),
            Row(f"{work}: report", "MB", (folder / "report.html").stat().st_size / 1e6),
        ]


def with_real_judges() -> Iterator[Row]:
    """Loading the models is included. Ours also gives the full-coverage DNSMOS, and checks the files."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pairs = real_pairs(folder)
        score_plainly([], folder)  # the imports and downloads
        plain = cpu_seconds(partial(score_plainly, pairs, folder))
        (folder / "judges.yaml").write_text(f"similarity: {{model: {EmbedderSpec().files()[0]}}}")
        ours = partial(score, pairs, folder, load_judges(folder / "judges.yaml"))
        work = f"Score {len(pairs)} pairs of {SECONDS} s and their mixtures, portable judges"
        with mock.patch.dict(os.environ, REALTSE_CACHE=name):
            yield Row(work, "CPU s", cpu_seconds(ours), plain)
            yield Row(f"{work}, again", "CPU s", cpu_seconds(ours))


def measure() -> Iterator[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
        for rows in pool.map(at_scale, (500, 5000)):  # a process each, for its peak memory
            yield from rows
    yield from with_real_judges()
