import os

import kaldiio
import numpy as np
import pytest

from espnet2_realtse.datadir import read_table, write_table
from espnet2_realtse.errors import InputError
from tests.corpora.miniatures import container, everywhere, left_out, sound, speaker_folders


def speakers_of(data, split):
    return set(read_table(data / split / "spk2utt"))


def manifest(root, rows, header="path\tspeaker\tsplit"):
    (root / "manifest.tsv").write_text("\n".join([header, *rows]) + "\n")
    return root


def test_a_folder_of_speakers_is_split_by_speaker(tmp_path, prepare, monkeypatch):
    speaker_folders(tmp_path / "voices", 20)
    monkeypatch.chdir(tmp_path)
    data = prepare(OWN_SPEECH="voices")
    splits = [speakers_of(data, split) for split in ("train", "dev", "test")]
    assert [len(speakers) for speakers in splits] == [12, 4, 4]
    assert len(set.union(*splits)) == 20
    assert everywhere(data, "wav.scp")["own-voice3-1"] == str(tmp_path / "voices/voice3/1.wav")
    assert everywhere(data, "utt2dur")["own-voice3-1"] == "0.15"


def test_folders_named_after_splits_are_honoured(tmp_path, prepare):
    for name, count in (("Train", 5), ("valid", 2), ("test-clean", 2)):
        for number in range(count):
            sound(tmp_path / "voices" / name / f"{name[:2]}{number}" / "a.flac")
    data = prepare(OWN_SPEECH=tmp_path / "voices")
    assert speakers_of(data, "dev") == {"own-va0", "own-va1"}
    assert len(speakers_of(data, "train")) == 5


def test_awkward_names_give_a_valid_directory(tmp_path, prepare):
    for speaker in ("a", "a-1", "a b", "a.b!c", "张三", "dev", "a+2"):
        for name in ("x.wav", "x.FLAC", "day 1/x.wav", "._x.wav"):
            sound(tmp_path / "voices" / speaker / name)
    (tmp_path / "voices/a/loop").symlink_to(tmp_path / "voices")
    assert len(everywhere(prepare(OWN_SPEECH=tmp_path / "voices"), "wav.scp")) == 21


def test_faulty_files_are_counted_and_the_rest_is_kept(tmp_path, prepare, caplog):
    root = speaker_folders(tmp_path / "voices")
    (root / "voice0/text.wav").write_text("not audio")
    (root / "voice0/text.m4a").write_text("not audio")
    (root / "voice0/dangling.wav").symlink_to("nowhere")
    sound(root / "voice1/empty.wav", 0)
    sound(root / "stray.wav")
    sound(root / "voice1/two\nlines.wav")
    sound(root / "voice1/latin.wav").rename(root / "voice1" / os.fsdecode(b"caf\xe9.wav"))
    for name in ("cut.flac", "cut.wav"):
        whole = sound(root / "voice2" / name, 2).read_bytes()
        (root / "voice2" / name).write_bytes(whole[: len(whole) // 2])
    data = prepare(OWN_SPEECH=root)
    assert len(everywhere(data, "wav.scp")) == 12
    assert len(left_out(data)) == 9
    assert "9 left out as faulty" in caplog.text


def test_a_manifest_gives_splits_text_and_word_times(tmp_path, prepare):
    root = speaker_folders(tmp_path / "voices")
    rows = [
        f"voice{n}\\1.wav;{n:03};{split};" for n, split in enumerate(["Train"] * 2 + ["VAL"] * 2 + ["test"])
    ]
    sound(root / "hello.wav")
    (root / "list.csv").write_text(
        "\ufeffPath;Speaker;Split;Text\r\n" + "\r\n".join([*rows, "hello.wav;000;;你好"])
    )
    (root / "words.ctm").write_text("hello 1 0.01 0.05 你好 0.9\n")
    data = prepare(OWN_SPEECH=root / "list.csv")
    assert speakers_of(data, "dev") == {"own-002", "own-003"}
    assert read_table(data / "train/text") == {"own-000-hello": "你好"}
    assert read_table(data / "train/utt2lang")["own-000-hello"] == "zh"
    assert (data / "train/words.ctm").read_text() == "own-000-hello 1 0.010 0.050 你好\n"


def test_validation_and_test_come_from_train_if_a_manifest_has_neither(tmp_path, prepare):
    root = manifest(
        speaker_folders(tmp_path / "voices", 8), [f"voice{n}/0.wav\t{n}\ttrain" for n in range(8)]
    )
    data = prepare(OWN_SPEECH=root)
    assert [len(speakers_of(data, split)) for split in ("train", "dev", "test")] == [4, 2, 2]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["voice0/0.wav\ta\ttrain", "voice0/1.wav\ta\ttest"], "'a' is in both train and test"),
        (["voice0/0.wav\ta\ttrain", "voice0/0.wav\tb\ttest"], "listed twice"),
        (["voice0/0.wav\ta\ttrian"], "has the split 'trian'"),
        (["touch made |\ta\ttrain"], "is a command"),
        (["gone.wav\ta\ttrain"], "nothing usable.*gone.wav: no such file"),
        (["voice0/0.wav\ta\ttrain"], "too little to validate on"),
    ],
)
def test_a_wrong_manifest_stops_the_stage(tmp_path, prepare, rows, cause):
    with pytest.raises(InputError, match=cause):
        prepare(OWN_SPEECH=manifest(speaker_folders(tmp_path / "voices", 1), rows))


def test_a_misspelt_language_stops_the_stage(tmp_path, prepare):
    with pytest.raises(InputError, match=r"'zh\.' is not a language code"):
        prepare(OWN_SPEECH=manifest(tmp_path, ["a.wav\ta\tzh."], "path\tspeaker\tlanguage"))


def test_a_kaldi_directory_may_hold_pipes_and_archives(tmp_path, prepare):
    folder = tmp_path / "kaldi"
    folder.mkdir()
    clips = {f"u{n}": (16000, np.ones(800, np.int16)) for n in range(5)}
    kaldiio.save_ark(str(folder / "a.ark"), clips, scp=str(folder / "wav.scp"))
    entries = read_table(folder / "wav.scp") | {"u5": f"cat {sound(tmp_path / 'a.wav')} |", "u6": "false |"}
    write_table(folder / "wav.scp", entries)
    write_table(folder / "utt2spk", {key: key.upper() for key in entries})
    data = prepare(OWN_SPEECH=folder)
    assert sorted(everywhere(data, "utt2dur").values()) == ["0.05"] * 5 + ["0.1"]
    assert len(left_out(data)) == 1


def test_several_folders_keep_their_speakers_apart(tmp_path, prepare):
    roots = [speaker_folders(tmp_path / name) for name in "ab"]
    data = prepare(OWN_SPEECH=f"{roots[0]}:{roots[1]}")
    assert {"own-voice0", "own2-voice0"} < everywhere(data, "spk2utt").keys()


def test_noise_and_rooms_are_split_by_file(tmp_path, prepare):
    for number in range(9):
        sound(tmp_path / "sounds" / "street" / f"{number}.wav", channels=2, rate=48000)
    container(tmp_path / "sounds" / "phone.m4a")
    sounds = tmp_path / "sounds"
    data = prepare(OWN_SPEECH=speaker_folders(tmp_path / "voices"), OWN_NOISE=sounds, OWN_RIR=sounds)
    for kind in ("_noise", "_rir"):
        assert [len(read_table(data / f"{s}{kind}/wav.scp")) for s in ("train", "dev", "test")] == [8, 1, 1]
    assert everywhere(data, "wav.scp", "_noise")["own-phone"].endswith("phone.m4a.flac")


def test_a_manifest_tells_the_corpora_of_its_speech_apart(tmp_path, prepare):
    root = speaker_folders(tmp_path / "voices")
    rows = ["voice0/0.wav\ta\t", "./voice1/0.wav\tb\tphone calls", f"{root}/voice2/0.wav\tc\t"]
    data = prepare(OWN_SPEECH=manifest(root, [*rows, "voice0/1.wav\td\t"], "path\tspeaker\tcorpus"))
    assert set(everywhere(data, "utt2corpus").values()) == {"own", "own/phone_calls", "own/voice0"}
