"""Writing the demo corpus: 48 voices in speaker-disjoint splits, their meetings, noise and rooms."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np
from tqdm import tqdm

from espnet2_realtse.audio import Wave, write_audio
from espnet2_realtse.corpora.demo.acoustics import noise, room_response
from espnet2_realtse.corpora.demo.conversation import render_conversation
from espnet2_realtse.corpora.demo.espeak import Synthesizer, Voice
from espnet2_realtse.corpora.demo.sentences import draw_sentence
from espnet2_realtse.files import write_text

# Variants of eSpeak NG that whisper-tiny understands. Of near copies, such as Gene and Gene2, one is taken.
VOICES = {
    "train": (
        "Alex Annie Denis Diogo anika Gene Henrique norbert belinda Lee Marco Mario grandma Michael Mike "
        "Nguyen steph Reed adam antonio klatt boris david edward grandpa john klatt3 m1 m4 m5 pablo pedro"
    ),
    "dev": "f2 m2 f5 rob m6 quincy sandro robert",
    "test": "f3 m3 f4 max m7 miguel m8 victor",
}
UTTERANCES = 10  # of each voice
MEETING_GROUPS = {"train": 4, "dev": 1, "test": 1}  # each of four voices, who meet twice
SOUNDS = {"train": 16, "dev": 4, "test": 4}  # noises, and as many room responses


def _write_tsv(path: Path, rows: Sequence[Sequence[object]]) -> None:
    write_text(path, "".join("\t".join(map(str, row)) + "\n" for row in rows))


def _write_sound(path: Path, wave: Wave) -> None:
    write_audio(path, 0.9 / np.abs(wave).max() * wave)


class _Renderer:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.rng = np.random.default_rng(0)
        self.synthesizer = Synthesizer()
        self.speech: list[Sequence[str]] = [("path", "speaker", "language", "split", "transcript")]
        self.meetings: list[Sequence[str]] = [("path", "speaker", "language", "split")]
        self.word_lines: list[str] = []

    def utterances(self, voice: Voice, split: str) -> None:
        for number in range(UTTERANCES):
            name, text = f"{voice.name}_{number:02}", draw_sentence(self.rng)
            wave, words = self.synthesizer.say(text, voice)
            write_audio(self.root / "speech" / voice.name / f"{name}.wav", wave)
            self.speech.append((f"{voice.name}/{name}.wav", voice.name, "en", split, text))
            self.word_lines += [f"{name} 1 {w.start:.3f} {w.end - w.start:.3f} {w.text}\n" for w in words]

    def meeting(self, voices: Sequence[Voice], split: str) -> None:
        name, folder = f"meeting{len(self.meetings):02}", self.root / "meetings"
        conversation = render_conversation(voices, self.synthesizer, self.rng)
        write_audio(folder / f"{name}.wav", conversation.far_field)
        for speaker, wave in conversation.closetalk.items():
            write_audio(folder / f"{name}.{speaker}.wav", wave)
        lines = (
            f"SPEAKER {name} 1 {start:.3f} {end - start:.3f} <NA> <NA> {speaker} <NA> <NA>\n"
            for start, end, speaker, _ in conversation.turns
        )
        write_text(folder / f"{name}.rttm", "".join(lines))
        words = [(f"{word.start:.3f}", f"{word.end:.3f}", *word[2:]) for word in conversation.words]
        _write_tsv(folder / f"{name}.words.tsv", [("start", "end", "word", "speaker"), *words])
        self.meetings.append((f"{name}.wav", ",".join(conversation.closetalk), "en", split))

    def split(self, split: str) -> None:
        rng = self.rng
        voices = [
            Voice(name, int(rng.integers(35, 66)), int(rng.integers(150, 176)))
            for name in VOICES[split].split()
        ]
        for voice in voices:
            self.utterances(voice, split)
        for group in list(batched(voices, 4))[: MEETING_GROUPS[split]] * 2:
            self.meeting(group, split)
        for number in range(SOUNDS[split]):
            name = f"{split}/{split}{number:02}.wav"
            _write_sound(self.root / "noise" / name, noise(10, rng))
            _write_sound(self.root / "rir" / name, room_response(rng.uniform(0.15, 0.6), rng))


def render_corpus(root: Path) -> None:
    renderer = _Renderer(root)
    for split in tqdm(VOICES, "Making the demo corpus", unit="split", delay=2):
        renderer.split(split)
    _write_tsv(root / "speech" / "manifest.tsv", renderer.speech)
    _write_tsv(root / "meetings" / "manifest.tsv", renderer.meetings)
    write_text(root / "speech" / "words.ctm", "".join(renderer.word_lines))
