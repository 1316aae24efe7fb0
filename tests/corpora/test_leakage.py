import json

import pytest

from espnet2_realtse.corpora import check_disjoint, check_trainable
from espnet2_realtse.corpora.leakage import CHIME6_TRAIN, refusal
from espnet2_realtse.datadir import Sources, write_table
from espnet2_realtse.errors import InputError
from tests.corpora.miniatures import everywhere, left_out, meeting, sound, speaker_folders

FORBIDDEN = [
    ("a", "/c/ES2004a.Array1-01.wav"),
    ("a", "/c/es2011B/audio/mix.wav"),
    ("AMI_EN2002a_H00", "/c/1.wav"),
    ("a", "/c/amicorpus/IB_4005.wav"),
    ("a", "/c/ES2003a.wav"),
    ("a", "/c/AMI/cuts/0001.wav"),
    ("a", "/c/ES2002a/../TS3003d/a.wav"),
    ("a", "sox /c/IS1009a.Headset-0.wav -t wav - |"),
    ("L_R003S01C02", "/c/a.flac"),
    ("a", "/c/aishell4/train_S/wav/s-r004s01c01.flac"),
    ("a", "/c/AISHELL-4/test/wav/20200706_L_R001S01C01.flac"),
    ("a", "/c/Train_Ali_far/audio_dir/R8001_M8004_MS801.wav"),
    ("a", "/c/Eval_Ali_near/audio_dir/1.wav"),
    ("a", "/c/CHiME6/audio/train/S02_U01.CH1.wav"),
    ("P01_S01_KITCHEN.L", "/c/a.wav"),
    ("a", "/c/chime-6/s21.wav"),
    ("a", "/c/DiPCo/audio/train/S03_U01.CH1.wav"),
    ("dipco-1", "/c/1.wav"),
    ("a", "/c/chime6/audio/eval/S03_U01.CH1.wav"),
    ("a", "/c/chime6/audio/train/S03_U01.CH7.wav"),
    ("a", "/c/meetings/train/S06_P21.wav"),
    ("a", "C:\\REAL-T-dev\\mixtures\\u1.wav"),
]
ALLOWED = [
    ("a", "/c/amicorpus/ES2002a/audio/ES2002a.Array1-01.wav"),
    ("a", "/c/in1001.wav"),
    ("a", "/c/aishell4/train_L/wav/20200706_L_R001S01C01.flac"),
    ("a", "/c/AliMeeting/Train_Ali_far/audio_dir/R0003_M0046_MS002.wav"),
    ("a", "/c/CHiME6_train/CHiME6/audio/train/S03_U01.CH1.wav"),
    ("a", "/home/ami/miami/en_2002/notes2004.wav"),
    ("a", "/c/aishell1/test/S0150/BAC009S0150W0200.flac"),
    ("a", "/c/timit/s01/amir/1.wav"),
]


def directory(folder, **entries):
    write_table(folder / "wav.scp", entries)
    return folder


@pytest.mark.parametrize("kind", ["speech", "meetings", "noise"])
def test_hand_made_directories_are_held_to_the_allow_list(tmp_path, kind):
    for key, entry in FORBIDDEN:
        with pytest.raises(InputError, match=r"wav\.scp: .*remove it"):
            check_trainable(Sources(**{kind: directory(tmp_path, **{key: entry})}))
    check_trainable(
        Sources(**{kind: directory(tmp_path, **{f"u{n}": e for n, (_, e) in enumerate(ALLOWED)})})
    )


def test_the_allow_lists_are_lhotses():
    from lhotse.recipes import ami, chime6

    names = [name for series in ami.MEETINGS.values() for name in series]
    allowed = {name for name in names if not refusal(name, "", "")}
    assert allowed == set.intersection(
        *(set(ami.PARTITIONS[p]["train"]) for p in ("full-corpus", "full-corpus-asr"))
    )
    assert set(chime6.DATASET_PARTS["train"]) == CHIME6_TRAIN


def test_no_officially_held_out_session_is_allowed(shared):
    formats = shared / "corpus/formats"
    for part in ("dev", "test"):
        assert all(
            refusal(name, "", "") for name in (formats / f"ami/lists/{part}.meetings.txt").read_text().split()
        )
    for name, party in json.loads((formats / "chime6/chime5.json").read_text()).items():
        assert (refusal(name, "", "chime6") is None) == (party["dataset"] == "train")


def test_links_and_segment_ids_give_a_recording_away(tmp_path):
    sound(tmp_path / "ES2004a" / "a.wav")
    (tmp_path / "folder").symlink_to(tmp_path / "ES2004a")
    (tmp_path / "file.wav").symlink_to(tmp_path / "ES2004a/a.wav")
    for path in ("folder/a.wav", "file.wav"):
        with pytest.raises(InputError, match="AMI ES2004a"):
            check_trainable(Sources(directory(tmp_path / "d", a=tmp_path / path)))
    write_table(tmp_path / "d/segments", {"en2002b_1": "a 0 1", "other": "a 1 2"})
    with pytest.raises(InputError, match="AMI EN2002b"):
        check_trainable(Sources(meetings=directory(tmp_path / "d", a="/c/a.wav")))


def test_an_edit_after_stage_1_is_checked(tmp_path, prepare):
    data = prepare(OWN_SPEECH=speaker_folders(tmp_path / "voices"))
    check_trainable(Sources.of_split(data, "train"))
    with (data / "train/wav.scp").open("a") as table:
        table.write("z /c/ES2004a.wav\n")
    with pytest.raises(InputError, match="ES2004a"):
        check_trainable(Sources.of_split(data, "train"))


def test_stage_1_leaves_out_what_training_would_refuse(tmp_path, prepare):
    for name in ("ES2002a", "ES2005a", "ES2006a", "es2004a_cut", "dipco/1"):
        meeting(tmp_path / "meetings" / f"{name}.wav")
    sound(speaker_folders(tmp_path / "voices") / "voice0/R8001_M8004.wav")
    data = prepare(OWN_MEETINGS=tmp_path / "meetings", OWN_SPEECH=tmp_path / "voices")
    assert set(everywhere(data, "wav.scp", "_meetings")) == {"own-ES2002a", "own-ES2005a", "own-ES2006a"}
    assert [line.split(":")[0] for line in left_out(data)] == ["forbidden"] * 3
    (data / "train_meetings/screened").unlink()
    check_trainable(Sources.of_split(data, "train"))
    with pytest.raises(InputError, match="no speech or meetings that may be trained on"):
        prepare(OWN_MEETINGS=tmp_path / "meetings/dipco")


def test_excerpts_of_one_meeting_stay_in_one_split(tmp_path, prepare):
    splits = {"ES2002a_1": "train", "ES2002a_2": "dev", "ES2005a": "train", "ES2006a": "test"}
    for name in splits:
        meeting(tmp_path / f"{name}.wav")
    (tmp_path / "m.csv").write_text("path,split\n" + "".join(f"{n}.wav,{s}\n" for n, s in splits.items()))
    data = prepare(OWN_MEETINGS=tmp_path / "m.csv")
    assert left_out(data) == ["held out: ES2002a_1: the same meeting is in dev"]
    check_disjoint(Sources.of_split(data, "train"), Sources.of_split(data, "dev"))


@pytest.mark.parametrize(
    "dev", [{"b": "/c/x/../ES2002a.Headset-1.wav"}, {"b": "/c/x/../one.wav"}, {"c": "/c/2.wav"}]
)
def test_a_shared_validation_meeting_is_refused(tmp_path, dev):
    train = Sources(meetings=directory(tmp_path / "t", a="/c/ES2002a.Array1-01.wav", c="/c/one.wav"))
    check_disjoint(train, Sources(meetings=directory(tmp_path / "d", b="/c/ES2002b.wav")))
    with pytest.raises(InputError, match="is also in"):
        check_disjoint(train, Sources(meetings=directory(tmp_path / "d", **dev)))
