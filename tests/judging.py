"""A small test set in REAL-T's layout, and judges that cost nothing but hear enough to tell right from wrong.

Each word is half a second of one tone, and each speaker has tones of their own.
"""

import json
import os
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import numpy as np

from espnet2_realtse.audio import write_audio
from espnet2_realtse.pairs import output_path, read_pairs, write_output_tables
from espnet2_realtse.scoring import load_judges, panel
from espnet2_realtse.tables import write_rows

WORD = 8000  # samples
HERTZ = {"red": 300, "green": 500, "blue": 700, "cat": 2000, "dog": 2500, "bird": 3000}
VOCABULARY = {"007": ["red", "green", "blue"], "B-2": ["cat", "dog", "bird"]}


def say(words):
    """None is a pause."""
    time = np.arange(WORD) / 16000
    return np.concatenate([0.2 * np.sin(2 * np.pi * HERTZ.get(word, 0) * time) for word in words]).astype(
        "f4"
    )


def make_realt(root, out, mixtures=3, dataset="AMI", language="en", split="DEV", slots=4):
    """Write a root that asks for both speakers of each mixture, and the perfect output. Return the pairs."""
    rows, records, targets = [], [], {}
    for speaker, vocabulary in VOCABULARY.items():
        write_audio(root / f"enrolment_speakers/{dataset}_{speaker}_0.00_1.50.wav", say(vocabulary))
    for index in range(mixtures):
        start, end = 100.0 * index, 100.0 * index + slots / 2
        name = f"{dataset}_s-1_mixture_{start:.2f}_{end:.2f}"
        random, turns, voices = np.random.default_rng([index, len(dataset)]), [], []
        for first, (speaker, vocabulary) in zip((0, slots // 4), VOCABULARY.items(), strict=True):
            words = random.choice(vocabulary, slots // 2).tolist()
            voices.append(say([None] * first + words + [None] * (slots - first - len(words))))
            voices[-1] *= random.uniform(0.7, 1)
            turns.append(
                {
                    "speaker": speaker,
                    "start_time": start + first / 2,
                    "end_time": start + (first + len(words)) / 2,
                }
            )
            enrollment = f"{dataset}_{speaker}_0.00_1.50"
            targets[f"{name}-{enrollment}"] = voices[-1]
            rows.append(
                {
                    "mixture_utterance": name,
                    "enrolment_speakers_utterance": enrollment,
                    "language": language,
                    "total_number_of_speaker": 2 + index % 2,
                    "speaker": speaker,
                    "mixture_ratio": index % 4 / 4,
                    "ground_truth_transcript": " ".join(words),
                }
            )
        write_audio(root / f"mixtures/{name}.wav", sum(voices))
        records.append(
            {
                "overlap_info": {"overlap_start_time": start, "overlap_end_time": end},
                "overlap_segments": turns,
            }
        )
        for key in list(targets):
            write_audio(out / dataset / "wav" / f"{key}.wav", targets.pop(key))
    write_rows(root / split / f"{dataset}_meta.csv", rows, list(rows[0]))
    (root / split / "json" / dataset).mkdir(parents=True)
    (root / split / "json" / dataset / "overlap_records.json").write_text(
        json.dumps({f"{dataset}_s-1": records})
    )
    pairs = read_pairs(root)
    write_output_tables(out, pairs)
    assert all(output_path(out, pair).exists() for pair in pairs)
    return pairs


def _strengths(wave):
    """(words in the wave, vocabulary), against the strongest."""
    spectra = np.abs(np.fft.rfft(wave[: len(wave) // WORD * WORD].reshape(-1, WORD)))
    strengths = spectra[:, [hertz // 2 for hertz in HERTZ.values()]]
    return strengths / max(strengths.max(), 1e-9)


@contextmanager
def stand_in_judges(cache):
    """Put the stand-ins behind the portable judges. Yields those, and how many sounds each heard."""
    heard = Counter()

    def recognize(waves, language):
        heard["recognizer"] += len(waves)
        return [
            " ".join(list(HERTZ)[word] for word in np.nonzero(_strengths(w) > 0.3)[1]).upper() for w in waves
        ]

    def detect(wave):
        heard["activity"] += 1
        return [(slot / 2, slot / 2 + 0.5) for slot in np.flatnonzero(_strengths(wave).max(1) > 0.3).tolist()]

    def embed(wave):
        heard["similarity"] += 1
        return _strengths(wave).sum(0).reshape(2, 3).sum(1) + 0.1

    def quality(wave):
        heard["quality"] += 1
        names = [name + suffix for suffix in ("", "_full") for name in ("sig", "bak", "ovrl", "p808")]
        return dict.fromkeys(names, 4.0 - int((_strengths(wave) > 0.3).sum(1).max()))

    stand_ins = {
        "load_recognizer": lambda spec: recognize,
        "load_detector": lambda spec: detect,
        "load_embedder": lambda spec: embed,
        "_quality": quality,
        "fetch_judges": lambda judges, pairs: {spec: [] for _, _, spec in judges.needed(pairs)},
    }
    with mock.patch.multiple(panel, **stand_ins), mock.patch.dict(os.environ, REALTSE_CACHE=str(cache)):
        yield load_judges("portable"), heard
