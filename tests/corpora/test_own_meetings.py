import pytest

from espnet2_realtse.corpora.own_meetings import read_rttm
from espnet2_realtse.corpora.records import Turn
from espnet2_realtse.datadir import read_table, write_table
from espnet2_realtse.errors import InputError
from tests.corpora.miniatures import everywhere, left_out, meeting, sound


@pytest.fixture
def root(tmp_path):
    for name in ("monday", "tuesday", "friday"):
        meeting(tmp_path / "meetings" / f"{name}.wav")
    return tmp_path / "meetings"


def test_speakers_are_local_unless_the_manifest_lists_them(root, prepare):
    data = prepare(OWN_MEETINGS=root)
    assert len(everywhere(data, "spk2utt", "_meetings")) == 6
    assert everywhere(data, "global_speakers", "_meetings") == {}
    rows = ["path\tspeaker\tsplit", "monday.wav\tA\ttrain", "tuesday.wav\tA, B\tdev", "friday.wav\t\ttest"]
    (root / "manifest.tsv").write_text("\n".join(rows))
    prepare(OWN_MEETINGS=root)
    assert list(read_table(data / "train_meetings/spk2utt")) == ["own-A", "own-monday_B"]
    assert list(read_table(data / "dev_meetings/global_speakers")) == ["own-A", "own-B"]


def test_words_and_headsets_are_found_beside_the_audio(root, prepare):
    (root / "monday.words.tsv").write_text(
        "start\tend\tspeaker\tword\n.3\t.5\tB\tno\n0\t.2\tA\tso\n.2\t.4\tA\tyes\n"
    )
    headset = sound(root / "monday.A.flac", 1)
    data = prepare(OWN_MEETINGS=root)
    assert everywhere(data, "closetalk.scp", "_meetings") == {"own-monday/own-monday_A": str(headset)}
    assert list(everywhere(data, "text", "_meetings").values()) == ["so yes", "no"]
    assert left_out(data) == ["missing: monday: found no headset of B"]


def test_one_rttm_may_cover_all_meetings(root, prepare):
    expected = everywhere(prepare(OWN_MEETINGS=root), "segments", "_meetings")
    files = list(root.glob("*.rttm"))
    (root / "all.rttm").write_text("".join(path.read_text() for path in files))
    for path in files:
        path.unlink()
    assert everywhere(prepare(OWN_MEETINGS=root), "segments", "_meetings") == expected


def test_meetings_of_one_name_stay_apart(tmp_path, prepare):
    for day in "abc":
        meeting(tmp_path / "meetings" / day / "audio.wav")
    assert (
        len(
            set(everywhere(prepare(OWN_MEETINGS=tmp_path / "meetings"), "reco2meeting", "_meetings").values())
        )
        == 3
    )


def test_faults_are_reported_and_turns_are_clipped(root, prepare):
    meeting(root / "late.wav", [(-0.1, 0.5, "A"), (0.5, 9, "B"), (5, 6, "A")])
    sound(root / "bare.wav")
    meeting(root / "other.wav")
    (root / "other.words.tsv").write_text("start,end,speaker,word\n0,1,C,hi")
    meeting(root / "broken.wav")
    (root / "broken.rttm").write_text("SPEAKER broken 1 zero 1 <NA> <NA> A <NA> <NA>\n")
    data = prepare(OWN_MEETINGS=root)
    spans = [value for value in everywhere(data, "segments", "_meetings").values() if "late" in value]
    assert spans == ["own-late 0.000 0.500", "own-late 0.500 1.000"]
    report = "\n".join(left_out(data))
    for cause in (
        "broken.rttm:1: 'zero' is not a number",
        "bare.wav: no RTTM",
        "late: 1 of 3 turns",
        "'C' has no turn",
    ):
        assert cause in report


def test_a_kaldi_directory_with_segments_is_meetings(root, prepare):
    folder, days = root.parent / "kaldi", ("monday", "friday")
    write_table(folder / "wav.scp", {day: f"cat {root}/{day}.wav |" for day in days})
    write_table(folder / "segments", {day + who: f"{day} 0.1 0.6" for day in days for who in "AB"})
    write_table(folder / "utt2spk", {day + who: who for day in days for who in "AB"})
    assert len(everywhere(prepare(OWN_MEETINGS=folder), "segments", "_meetings")) == 4
    with pytest.raises(InputError, match="OWN_MEETINGS"):
        prepare(OWN_SPEECH=folder)


@pytest.mark.parametrize(
    ("line", "speaker"),
    [
        ("SPEAKER m 1 1.5 2 <NA> <NA> A <NA> <NA>", "A"),
        ("speaker\tm\t1\t1,5\t2\t<NA>\t<NA>\tA", "A"),
        ("SPEAKER m 1 1.5 2 <NA> <NA> A 0.93 <NA>", "A"),
        ("SPEAKER m 1 1.5 2 <NA> <NA> Speaker 1 <NA>", "Speaker 1"),
    ],
)
def test_rttm_spellings(tmp_path, line, speaker):
    (tmp_path / "m.rttm").write_text(
        f"\ufeff;; note\r\nSPKR-INFO m 1 <NA> <NA> <NA> unknown A\r\n\r\n{line}\r\n"
    )
    assert read_rttm(tmp_path / "m.rttm") == {"m": [Turn(1.5, 3.5, speaker)]}
