"""MERL's cleaning of single-speaker speech: enhance it, and keep what is still that voice and sounds good."""

from collections import Counter, defaultdict
from pathlib import Path

from espnet2_realtse.audio import Wave
from espnet2_realtse.datadir import read_entry, read_table, table_rows, write_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.enhancers import Enhancer
from espnet2_realtse.pretrained.similarity import cosine, load_embedder
from espnet2_realtse.targets.alignment import align
from espnet2_realtse.targets.config import CleaningConfig
from espnet2_realtse.targets.step import Item, Result, Step, model_digests

CARRIED_OVER = ("utt2spk", "utt2dur", "utt2lang", "utt2corpus", "text", "words.ctm")


class Cleaning(Step):
    name = "cleaning"

    def __init__(
        self, config: CleaningConfig, enhancer: Enhancer, device: str, speech: Path, out: Path
    ) -> None:
        identity = enhancer.identity, model_digests(config.embedder.files())
        super().__init__(speech, out, identity, config.model_dump())
        self._config, self._enhancer, self._device = config, enhancer, device
        self._entries = read_table(speech / "wav.scp")

    def items(self) -> list[Item]:
        return [Item.of(name, [entry]) for name, entry in self._entries.items()]

    def load_models(self) -> None:
        self._embed = load_embedder(self._config.embedder)

    def process(self, name: str) -> tuple[Wave, Result]:
        from espnet2_realtse.pretrained.dnsmos import dnsmos

        original = read_entry(self._entries[name])
        cleaned, _ = align(self._enhancer(original, name), original, name)
        similarity = cosine(self._embed(original), self._embed(cleaned))
        return cleaned, {"similarity": similarity, "dnsmos": dnsmos(cleaned, "full", self._device).ovrl}

    def _verdict(self, result: Result) -> str:
        if result["similarity"] <= self._config.min_similarity:
            return "low_similarity"
        return "kept" if result["dnsmos"] > self._config.min_dnsmos else "low_dnsmos"

    def write(self, folder: Path, results: dict[str, Result]) -> Counter[str]:
        verdicts = {name: self._verdict(result) for name, result in results.items()}
        kept = {name: results[name]["audio"] for name, verdict in verdicts.items() if verdict == "kept"}
        counts = Counter(verdicts.values())
        if not kept:
            raise InputError(
                f"targets.cleaning: its thresholds keep nothing of {self.source}: {dict(counts)}"
            )
        write_table(folder / "wav.scp", kept)
        for table in CARRIED_OVER:
            if (self.source / table).exists():
                with (folder / table).open("w", encoding="utf-8") as file:
                    file.writelines(
                        f"{k} {value}\n" for k, value in table_rows(self.source / table) if k in kept
                    )
        utterances = defaultdict(list)
        for name, speaker in table_rows(folder / "utt2spk"):
            utterances[speaker].append(name)
        write_table(folder / "spk2utt", {speaker: " ".join(names) for speaker, names in utterances.items()})
        write_table(
            folder / "verdicts",
            {
                name: f"{verdicts[name]} {r['similarity']:.3f} {r['dnsmos']:.2f}"
                for name, r in results.items()
            },
        )
        return counts
