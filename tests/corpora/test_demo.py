import numpy as np
import pytest

from espnet2_realtse import corpora
from espnet2_realtse.corpora.demo import rendering
from espnet2_realtse.corpora.demo.espeak import Synthesizer, Voice
from espnet2_realtse.datadir import read_entry, read_table
from espnet2_realtse.pretrained.recognizers import RecognizerSpec, load_recognizer
from espnet2_realtse.scoring import token_error_rate
from tests.corpora.miniatures import assert_valid_kaldi, everywhere, left_out, speaker_folders

SPLITS = ("train", "dev", "test")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    corpora.prepare({}, folder, folder / "downloads")
    return folder


def test_every_split_has_every_kind_of_data_and_its_own_voices(data):
    for split in SPLITS:
        for kind in ("", "_meetings", "_noise", "_rir"):
            assert_valid_kaldi(data / f"{split}{kind}")
        assert (
            read_table(data / f"{split}_meetings/spk2utt").keys()
            <= read_table(data / split / "spk2utt").keys()
        )
    counts = [len(read_table(data / split / "spk2utt")) for split in SPLITS]
    assert sum(counts) == len(everywhere(data, "spk2utt")) >= 40
    assert everywhere(data, "text").keys() == everywhere(data, "wav.scp").keys()
    assert (data / "is_demo").exists()
    assert left_out(data) == []


def test_no_two_voices_are_the_same():
    """eSpeak falls back on its default voice for a variant that it does not know."""
    synthesizer, names = Synthesizer(), " ".join(rendering.VOICES.values()).split()
    waves = [synthesizer.say("a new morning", Voice(name))[0] for name in [*names, "unknown"]]
    spectra = np.array([np.abs(np.fft.rfft(wave, 32768)) for wave in waves])
    assert np.max(np.corrcoef(spectra) - np.eye(len(waves))) < 0.95


def test_word_times_follow_the_speech():
    wave, words = Synthesizer().say("a responsibility in the end", Voice("m1"))
    assert [word.text for word in words] == ["a", "responsibility", "in", "the", "end"]
    assert [word.start for word in words[1:]] == [word.end for word in words[:-1]]
    assert words[-1].end == len(wave) / 16000
    assert words[1].end - words[1].start > 4 * words[0].end > 0


def test_a_headset_is_loud_in_its_speakers_turns_only(data):
    folder = data / "dev_meetings"
    speakers, segments = read_table(folder / "utt2spk"), read_table(folder / "segments")
    headsets = read_table(folder / "closetalk.scp")
    assert len(headsets) == 4 * len(read_table(folder / "wav.scp"))
    for key, entry in headsets.items():
        recording, speaker = key.split("/")
        wave = read_entry(entry)
        active = np.zeros(len(wave), bool)
        for turn, (name, start, end) in zip(segments, map(str.split, segments.values()), strict=True):
            if (name, speakers[turn]) == (recording, speaker):
                active[round(16000 * float(start)) : round(16000 * float(end))] = True
        assert 15 < 20 * np.log10(wave[active].std() / wave[~active].std()) < 40


def test_whisper_understands_the_test_voices(data):
    texts, entries = read_table(data / "test/text"), read_table(data / "test/wav.scp")
    keys = list(texts)[:: 2 * rendering.UTTERANCES]
    wave = np.concatenate([np.pad(read_entry(entries[key]), 4000) for key in keys])
    (hypothesis,) = load_recognizer(RecognizerSpec())([wave], "en")
    assert token_error_rate(" ".join(map(texts.get, keys)), hypothesis, "en").ter < 0.2


def test_it_is_made_once_and_gives_way_to_real_data(data, tmp_path, monkeypatch):
    monkeypatch.delattr(rendering, "render_corpus")
    (tmp_path / "data/local").mkdir(parents=True)
    (tmp_path / "data/local/demo").symlink_to(data / "local/demo")
    corpora.prepare({}, tmp_path / "data", tmp_path)
    corpora.prepare({"OWN_SPEECH": str(speaker_folders(tmp_path / "voices"))}, tmp_path / "data", tmp_path)
    assert not (tmp_path / "data/is_demo").exists()
    assert not (tmp_path / "data/train_meetings").exists()
