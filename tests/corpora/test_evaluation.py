import huggingface_hub
import numpy as np
import pytest

from espnet2_realtse.datadir import read_entry, read_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import write_text
from espnet2_realtse.pairs import read_pairs
from tests.corpora.miniatures import everywhere, left_out, meeting, sound, speaker_folders

HEADER = "target\tinterferer\tenrolment\tsir_db\tabsent_enrolment\n"


def realt_root(root, dataset, mixture, enrollment, split="DEV"):
    name = f"{mixture}_mixture_0.00_1.00"
    sound(root / "mixtures" / f"{name}.wav")
    rows = f"mixture_utterance,enrolment_speakers_utterance\n{name},{enrollment}_2.00_5.00\n"
    write_text(root / split / f"{dataset}_meta.csv", rows)
    return root


@pytest.fixture
def voices(tmp_path):
    root = speaker_folders(tmp_path / "voices", 10, 3)
    rows = (f"voice{s}/{n}.wav\t{s}\tsaid {s} {n}\n" for s in range(10) for n in range(3))
    (root / "manifest.tsv").write_text("path\tspeaker\ttranscript\n" + "".join(rows))
    (root / "test_pairs.tsv").write_text(
        f"{HEADER}voice0/0.wav\tvoice1/1.wav\tvoice0/2.wav\t-25\tvoice2/0.wav\n"
        "voice1/1.wav\tvoice0/0.wav\tvoice1/2.wav\t25\t\n"
    )
    return root


def test_a_pair_list_is_mixed_at_its_ratios(voices, prepare):
    data = prepare(OWN_SPEECH=voices)
    assert read_table(data / "test_sets") == {"test_pairs": str(data / "test_pairs")}
    first, second = pairs = read_pairs(data / "test_pairs")
    for pair, sir_db in zip(pairs, (-25, 25), strict=True):
        mixture, target = read_entry(pair.mixture), read_entry(pair.target)
        assert len(mixture) == 1600
        assert 20 * np.log10(np.linalg.norm(target) / np.linalg.norm(mixture - target)) == pytest.approx(
            sir_db, abs=0.02
        )
    assert (first.transcript, second.transcript) == ("said 0 0", None)
    assert first.mixture_id == second.mixture_id
    assert read_table(data / "test_pairs/enroll_absent.scp") == {first.id: str(voices / "voice2/0.wav")}


def test_the_speakers_of_a_pair_list_are_not_trained_on(voices, prepare):
    assert {"own-0", "own-1", "own-2"} <= read_table(prepare(OWN_SPEECH=voices) / "test/spk2utt").keys()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("voice0/0.wav\tgone.wav\tvoice0/1.wav\t0", "gone.wav: no such file"),
        ("voice0/0.wav\tvoice1/0.wav\tvoice0/0.wav\t0", "three different files"),
        ("voice0/0.wav\tvoice1/0.wav\t\t0", "pair 1: has no enrollment"),
        ("voice0/0.wav\tvoice1/0.wav\tvoice0/1.wav\tloud", "'loud' is not a number"),
    ],
)
def test_a_faulty_pair_stops_the_stage(voices, prepare, row, cause):
    (voices / "test_pairs.tsv").write_text(HEADER + row)
    with pytest.raises(InputError, match=cause):
        prepare(OWN_SPEECH=voices)


def test_meetings_that_a_test_set_uses_are_left_out(tmp_path, prepare):
    root = tmp_path / "corpus"
    realt_root(root / "a", "Office", "team_call", "sales-2_Ann_Lee")
    realt_root(root / "b", "AMI", "ES2002a", "ES2005b_MEE001")
    realt_root(root / "c", "DipCo", "S03_U01", "S03_U01_P09")
    used = ["team_call_0-30s", "sales-2", "es2002A.sdm", "ES2005b"]
    others = ["team_calls", "sales-21", "ES2002b", "chime6/S03_U01.CH1"]
    for name in used + others:
        meeting(root / "meetings" / f"{name}.wav")
    sound(speaker_folders(root / "speech") / "voice0/ES2002a_cut.wav")
    data = prepare(OWN_CORPUS=root)
    assert list(read_table(data / "test_sets")) == ["a", "b", "c"]
    assert {line.split(": ")[1] for line in left_out(data)} == {*used, "ES2002a_cut"}
    assert len(everywhere(data, "wav.scp", "_meetings")) == len(others)


def test_realt_is_downloaded_once_and_needs_no_training_data(prepare, monkeypatch):
    calls = []

    def snapshot_download(repository, repo_type, local_dir):
        calls.append((repository, repo_type))
        if len(calls) == 1:
            raise ConnectionError("offline\nmore")
        for name, split in (("dev", "DEV"), ("eval2", "EVAL2")):
            realt_root(local_dir / f"REAL-T-{name}", "AMI", "EN2002a", "EN2002b_A", split)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.setattr("espnet2_realtse.corpora.preparation.REAL_T_GIGABYTES", 0)
    with pytest.raises(InputError, match=r"download failed \(offline\)"):
        prepare(REAL_T="downloads")
    prepare(REAL_T="downloads")
    data = prepare(REAL_T="downloads")
    assert calls == [("REAL-TSE/REAL-T", "dataset")] * 2
    assert list(read_table(data / "test_sets")) == ["REAL-T-dev", "REAL-T-eval2"]
    assert not (data / "train").exists()


def test_the_shared_corpus(shared, prepare):
    data = prepare(OWN_CORPUS=shared / "corpus")
    assert [len(read_table(data / split / "spk2utt")) for split in ("train", "dev", "test")] == [247, 17, 17]
    assert [len(read_table(data / f"train_{kind}/wav.scp")) for kind in ("noise", "rir")] == [73, 32]
    assert [key[4:11] for key in read_table(data / "train_meetings/wav.scp")] == [
        "EN2001b",
        "EN2001d",
        "EN2003a",
        "EN2004a",
    ]
    sets = read_table(data / "test_sets")
    assert {name: len(read_pairs(path)) for name, path in sets.items()} == {
        "realt_sample": 8,
        "test_pairs": 200,
    }
