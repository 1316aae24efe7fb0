import shutil
from dataclasses import replace

import pytest

from espnet2_realtse.audio import write_audio
from espnet2_realtse.errors import InputError
from espnet2_realtse.pairs import read_pairs, write_pairs
from tests.judging import make_realt
from tests.signals import voice


@pytest.fixture
def realt(tmp_path):
    return make_realt(tmp_path / "root", tmp_path / "out", mixtures=2)


@pytest.fixture
def kaldi(tmp_path):
    """The least that ESPnet's recipes write, with paths from the folder."""
    folder = tmp_path / "mine"
    write_audio(folder / "a b.wav", voice(0.5), rate=8000)
    (folder / "wav.scp").write_text("one a b.wav\ntwo a b.wav\n")
    (folder / "enroll_spk1.scp").write_text("one a b.wav\ntwo a b.wav\n")
    return folder


def test_a_realt_root_gives_the_target_turns_in_mixture_time(realt, tmp_path):
    pair = realt[3]
    assert pair.id == "AMI_s-1_mixture_100.00_102.00-AMI_B-2_0.00_1.50"
    assert (pair.activity, pair.duration, pair.speaker_count, pair.overlap_ratio) == (
        ((0.5, 1.5),),
        2,
        3,
        0.25,
    )
    assert read_pairs(tmp_path / "root/DEV") == realt


def test_the_real_sample(shared):
    pairs = read_pairs(shared / "corpus/realt_sample")
    assert len(pairs) == 8 and all(pair.activity and pair.transcript for pair in pairs)


def test_a_blind_split_has_no_references_and_takes_the_language_from_the_dataset(tmp_path):
    (tmp_path / "EVAL2").mkdir()
    header = "mixture_utterance,enrolment_speakers_utterance\n"
    (tmp_path / "EVAL2/unseen_CN_meta.csv").write_text(header + "u01_mixture_0.00_19.80,u02\n")
    [pair] = read_pairs(tmp_path)
    assert (pair.language, pair.duration, pair.transcript, pair.activity) == ("zh", 19.8, None, None)


def test_several_splits_are_not_merged(realt, tmp_path):
    shutil.copytree(tmp_path / "root/DEV", tmp_path / "root/EVAL1")
    with pytest.raises(InputError, match="several splits"):
        read_pairs(tmp_path / "root")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"start_time"', '"start"', "start_time: Field required"), ('"007"', '"Bond"', "no speaker '007'")],
)
def test_unusable_records_are_named(realt, tmp_path, old, new, message):
    path = tmp_path / "root/DEV/json/AMI/overlap_records.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_pairs(tmp_path / "root")


def test_a_kaldi_directory_keeps_every_field_and_no_table_of_an_earlier_set(realt, tmp_path):
    write_pairs(tmp_path / "set", [replace(pair, target=pair.mixture) for pair in realt])
    pairs = [replace(realt[0], activity=(), transcript=""), replace(realt[1], activity=None), *realt[2:]]
    write_pairs(tmp_path / "set", pairs)
    assert read_pairs(tmp_path / "set") == pairs


def test_a_bare_kaldi_directory(kaldi):
    (kaldi / "text_spk1").write_text("one 把 ppt 发给我\n")
    one, two = read_pairs(kaldi)
    assert (one.dataset, one.duration, one.mixture_id, one.language) == ("mine", 1, two.mixture_id, "zh")
    assert (two.language, two.transcript, two.target) == ("en", None, None)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("enroll_spk1.scp", "one a b.wav\n", "two: has no audio"),
        ("enroll_spk1.scp", "one *u s\ntwo *u s\n", "drawn at random"),
        ("text_spk1", "three hello\n", "none of the ids"),
        ("activity_spk1", "one 1 2 3\n", "start end"),
        ("activity_spk1", "one 2 1\n", "start end"),
        ("utt2dur", "one -1\n", "duration"),
        ("utt2dataset", "one ../up\n", "plain folder name"),
        ("wav.scp", "", "none of the ids"),
    ],
)
def test_faults_in_a_kaldi_directory_are_named(kaldi, name, text, message):
    (kaldi / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_pairs(kaldi)


def test_an_id_cannot_leave_the_output_folder(realt):
    with pytest.raises(InputError, match="cannot name a pair"):
        replace(realt[0], id="../../x")
