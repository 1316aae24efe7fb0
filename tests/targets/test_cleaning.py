import numpy as np
import pytest

from espnet2_realtse.audio import read_audio, write_audio
from espnet2_realtse.datadir import Sources, read_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.mixing.pool import Pool
from espnet2_realtse.targets import TargetsConfig, collect_targets, prepare_targets
from tests.mixing.material import write_pool
from tests.signals import agreement_db


def test_speech_is_kept_if_it_is_still_that_voice_and_sounds_good(shared, tmp_path):
    """With the real judges. The enhancer is perfect, does nothing, or lets another voice take over."""
    speakers = sorted((shared / "corpus/speech/LibriSpeech/train").iterdir())
    clean, rival = (read_audio(min(speaker.rglob("*.flac")), end=5) for speaker in speakers[:2])
    rival = np.resize(rival, len(clean)) * (np.std(clean) / np.std(rival))
    hiss = np.random.default_rng(0).normal(0, np.std(clean), len(clean)).astype(np.float32)
    before = {"good": clean + hiss / 50, "noisy": clean + hiss, "changed": clean}
    after = {"good": clean, "noisy": clean + hiss, "changed": clean / 4 + rival / 2}
    sources = Sources(speech=write_pool(tmp_path / "speech", {("a", n): wave for n, wave in before.items()}))
    (sources.speech / "words.ctm").write_text("a-good 1 1 1 yes\na-good 1 3 1 no\na-noisy 1 1 1 yes\n")
    for name, wave in after.items():
        write_audio(tmp_path / "enhanced" / f"a-{name}.wav", wave)

    def cleaned(**thresholds):
        enhancer = {"kind": "folder", "model": str(tmp_path / "enhanced")}
        config = TargetsConfig.parse({"enhancer": enhancer, "cleaning": thresholds}, "test")
        prepare_targets(config, sources, tmp_path / "dump")
        return collect_targets(config, sources, tmp_path / "dump").speech

    folder = cleaned(min_dnsmos=2.5)
    verdicts = {name: line.split()[0] for name, line in read_table(folder / "verdicts").items()}
    assert verdicts == {"a-good": "kept", "a-noisy": "low_dnsmos", "a-changed": "low_similarity"}
    pool = Pool(folder)
    clip = pool[0]
    assert len(pool) == 1 and clip.words.tolist() == [[1, 2], [3, 4]]
    assert agreement_db(clean, read_audio(clip.entries[0])) > 50
    assert read_table(folder / "text") == {"a-good": "words of a-good"}

    assert read_table(cleaned(min_dnsmos=0) / "spk2utt") == {"a": "a-good a-noisy"}
    assert len(list((tmp_path / "dump").rglob("*.jsonl"))) == 1
    with pytest.raises(InputError, match="keep nothing"):
        cleaned(min_dnsmos=4.9)
