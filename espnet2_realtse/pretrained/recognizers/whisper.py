"""Whisper, decoded greedily, with no more tokens than a fast talker could say in the time."""

from collections.abc import Sequence
from functools import cache
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from espnet2_realtse.audio import SAMPLE_RATE, Wave
from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.hub import local_folder
from espnet2_realtse.pretrained.recognizers import Recognizer

if TYPE_CHECKING:
    from torch import Tensor

PATTERNS = ["*.json", "merges.txt", "model.safetensors"]
WINDOW = 30 * SAMPLE_RATE
CUT_RANGE, CUT_FRAME = (
    5 * SAMPLE_RATE,
    SAMPLE_RATE // 10,
)  # a long clip is cut at a window's quietest late moment
BATCH = 8
SPARE_TOKENS = 8
ENGLISH_TOKENS_A_SECOND, OTHER_TOKENS_A_SECOND = 6, 10


@cache
def files(model: str) -> list[Path]:
    folder = local_folder(model, PATTERNS)
    if not (folder / "model.safetensors").exists():
        raise InputError(
            f"{model}: expected a Whisper model of the transformers library, with model.safetensors"
        )
    return sorted(path for pattern in PATTERNS for path in folder.glob(pattern))


def pieces(wave: Wave) -> list[Wave]:
    """Cut audio into stretches that fit Whisper's window. Together they are the whole."""
    parts = []
    while len(wave) > WINDOW:
        power = np.square(wave[WINDOW - CUT_RANGE : WINDOW]).reshape(-1, CUT_FRAME).sum(1)
        cut = WINDOW - CUT_RANGE + int(power.argmin()) * CUT_FRAME + CUT_FRAME // 2
        parts.append(wave[:cut])
        wave = wave[cut:]
    return [*parts, wave]


class Whisper:
    def __init__(self, model: str) -> None:
        import transformers

        folder = files(model)[0].parent
        transformers.logging.disable_progress_bar()
        try:
            self.processor = transformers.WhisperProcessor.from_pretrained(folder)
            self.network, loaded = transformers.WhisperForConditionalGeneration.from_pretrained(
                folder, dtype="float32", use_safetensors=True, output_loading_info=True
            )
        except Exception as error:  # from whichever of the JSON, tokenizer and safetensors readers
            raise InputError(f"{model}: damaged, or not a Whisper model ({type(error).__name__})") from error
        if loaded["missing_keys"]:
            raise InputError(f"{model}: tensor {min(loaded['missing_keys'])} is missing")
        self.name, self.rules = model, self.network.generation_config

    def _prompt(self, language: str) -> list[int]:
        rules = self.rules
        if not getattr(rules, "is_multilingual", False) and language == "en":
            return [rules.decoder_start_token_id, rules.no_timestamps_token_id]
        if (code := getattr(rules, "lang_to_id", {}).get(f"<|{language}|>")) is None:
            raise InputError(f"{self.name}: does not know the language {language!r}")
        return [
            rules.decoder_start_token_id,
            code,
            rules.task_to_id["transcribe"],
            rules.no_timestamps_token_id,
        ]

    def _encode(self, wave: Wave) -> "Tensor":
        features = self.processor.feature_extractor(wave, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return self.network.model.encoder(features.input_features).last_hidden_state

    def _decode(self, waves: Sequence[Wave], language: str) -> list[list[int]]:
        """Unlike `generate`, this gives each clip its own limit and spends nothing on one that has ended."""
        import torch

        prompt, end = self._prompt(language), self.processor.tokenizer.eos_token_id
        rate = ENGLISH_TOKENS_A_SECOND if language == "en" else OTHER_TOKENS_A_SECOND
        limits = [SPARE_TOKENS + rate * len(wave) // SAMPLE_RATE for wave in waves]
        encoded = torch.cat([self._encode(wave) for wave in waves])
        said: list[list[int]] = [[] for _ in waves]
        running, last, past = list(range(len(waves))), torch.tensor([prompt] * len(waves)), None
        while running:
            step = self.network.model.decoder(last, encoder_hidden_states=encoded, cache=past, use_cache=True)
            scores = self.network.proj_out(step.last_hidden_state[:, -1])[:, : end + 1]  # words, or the end
            banned = [
                *(self.rules.suppress_tokens or []),
                *([] if past else self.rules.begin_suppress_tokens or []),
            ]
            scores[:, [token for token in banned if token <= end]] = -torch.inf
            last, past = scores.argmax(1, keepdim=True), step.cache
            for clip, token in zip(running, last[:, 0].tolist(), strict=True):
                said[clip].append(token)
            rows = [
                row
                for row, clip in enumerate(running)
                if said[clip][-1] != end and len(said[clip]) < limits[clip]
            ]
            if 0 < len(rows) < len(running):
                past.batch_select_indices(torch.tensor(rows))
                last, encoded = last[rows], encoded[rows]
            running = [running[row] for row in rows]
        return said

    def _text(self, ids: list[int]) -> str:
        tokenizer = self.processor.tokenizer
        return tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False).strip()

    def __call__(self, waves: Sequence[Wave], language: str) -> list[str]:
        import torch

        # Whisper hears words in digital silence.
        parts = [(clip, piece) for clip, wave in enumerate(waves) for piece in pieces(wave) if piece.any()]
        texts: list[list[str]] = [[] for _ in waves]
        for batch in batched(parts, BATCH):
            with torch.inference_mode():
                said = self._decode([piece for _, piece in batch], language)
            for (clip, _), ids in zip(batch, said, strict=True):
                texts[clip].append(self._text(ids))
        return [" ".join(text) for text in texts]


def load(model: str) -> Recognizer:
    return Whisper(model)
