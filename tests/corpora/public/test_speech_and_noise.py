"""The single-speaker and noise corpora, as miniatures in their own layouts."""

import os
import shutil
from types import SimpleNamespace

import pytest

from espnet2_realtse.audio import read_audio
from espnet2_realtse.corpora import transcoding
from espnet2_realtse.datadir import read_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import write_text
from tests.corpora.miniatures import container, everywhere, left_out, sound, speaker_folders
from tests.signals import agreement_db, voice


def test_librispeech_keeps_its_parts(tmp_path, prepare):
    for speaker, part in enumerate(("train-clean-100", "train-other-500", "dev-clean", "test-other")):
        chapter = tmp_path / "LibriSpeech" / part / str(speaker) / "7"
        sound(chapter / f"{speaker}-7-0000.flac")
        write_text(chapter / f"{speaker}-7.trans.txt", f"{speaker}-7-0000 A WORD\n{speaker}-7-0001 LOST\n")
    data = prepare(LIBRISPEECH=tmp_path)
    assert read_table(data / "train/text") == {f"librispeech-{n}-7_0000": "A WORD" for n in (0, 1)}
    assert len(left_out(data)) == 4
    prepare(LIBRISPEECH=tmp_path / "LibriSpeech", LIBRISPEECH_PARTS="train-clean-100 dev-clean")
    assert list(everywhere(data, "spk2utt")) == ["librispeech-0", "librispeech-2"]


def test_real_librispeech_has_all_its_transcripts(shared, prepare):
    data = prepare(LIBRISPEECH=shared / "corpus/speech/LibriSpeech")
    assert len(everywhere(data, "text")) == len(everywhere(data, "wav.scp")) == 337


@pytest.mark.parametrize("name", ["wav48/{0}/{0}_001.wav", "wav48_silence_trimmed/{0}/{0}_001_mic1.flac"])
def test_vctk_uses_one_microphone_and_needs_no_text(tmp_path, prepare, name):
    for speaker in ("p225", "p226", "p280", "p315", "p362", "s5"):
        sound(tmp_path / "VCTK" / name.format(speaker), rate=48000)
        sound(tmp_path / "VCTK" / name.format(speaker).replace("mic1", "mic2"), rate=48000)
        if speaker != "p315":
            write_text(tmp_path / f"VCTK/txt/{speaker}/{speaker}_001.txt", "Please call Stella.\n")
    data = prepare(VCTK=tmp_path)
    assert len(everywhere(data, "wav.scp")) == 6
    assert list(everywhere(data, "text").values()) == ["Please call Stella."] * 5


def test_voxceleb2_is_transcoded_once(tmp_path, prepare):
    root = tmp_path / "vox"
    for number in range(5):
        container(root / f"dev/aac/id0000{number}/-aB_c/00001.m4a")
    container(root / "test/aac/id00017/x/00001.m4a")
    converted = sound(root / "dev/wav/id00004/-aB_c/00001.wav")
    write_text(root / "dev/aac/id00000/x/00001.m4a", "cut off")
    data = prepare(VOXCELEB2=root)
    entries = everywhere(data, "wav.scp")
    assert entries.pop("voxceleb2-id00004-_aB_c_00001") == str(converted)
    assert list(read_table(data / "test/spk2utt")) == ["voxceleb2-id00017"]
    assert len(left_out(data)) == 1
    wave = read_audio(changed := entries["voxceleb2-id00001-_aB_c_00001"])
    assert agreement_db(voice(0.5), wave[:8000]) > 15

    inodes = {path: os.stat(path).st_ino for path in entries.values()}  # noqa: PTH116
    os.utime(root / "dev/aac/id00001/-aB_c/00001.m4a", (0, 0))
    prepare(VOXCELEB2=root)
    assert [path for path, inode in inodes.items() if os.stat(path).st_ino != inode] == [changed]  # noqa: PTH116


def test_transcoding_checks_the_disk_after_a_sample(tmp_path, prepare, monkeypatch):
    for number in range(4):
        container(tmp_path / f"vox/id0000{number}/x/00001.m4a")
    monkeypatch.setattr(transcoding, "SAMPLE_FILES", 2)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10))
    with pytest.raises(InputError, match="Transcoding voxceleb2 takes about"):
        prepare(VOXCELEB2=tmp_path / "vox")


def test_lrs3_has_word_times_and_each_talk_once(tmp_path, prepare):
    rows = (
        "Text:  SO WE\nConf:  4\n\nWORD \tSTART \tEND \tASDSCORE\nSO \t0.05 \t0.2 \t5.6\nWE \t0.2 \t0.4 \t7\n"
    )
    for talk in ("pretrain/a", "pretrain/b", "pretrain/c", "trainval/a", "trainval/d", "test/e", "test/f"):
        container(tmp_path / f"lrs3/{talk}/00001.mp4")
        write_text(tmp_path / f"lrs3/{talk}/00001.txt", rows if "pre" in talk else "Text:  NO\nConf:  3\n")
    data = prepare(LRS3=tmp_path / "lrs3")
    assert sorted(everywhere(data, "text").values()) == ["NO"] * 3 + ["SO WE"] * 3
    words = "".join(path.read_text() for path in data.glob("*/words.ctm"))
    assert "lrs3-a-00001 1 0.200 0.200 WE\n" in words
    assert [line.split(":")[0] for line in left_out(data)] == ["duplicate"]


def test_wham_keeps_its_parts(tmp_path, prepare):
    for part in ("tr", "cv", "tt"):
        sound(tmp_path / f"wham/wham_noise/{part}/{part}_0.97_-0.97.wav", channels=2)
    data = prepare(WHAM=tmp_path / "wham", OWN_SPEECH=speaker_folders(tmp_path / "voices"))
    assert read_table(data / "dev_noise/utt2corpus") == {"wham-cv_0_97__0_97": "wham"}
    assert len(everywhere(data, "wav.scp", "_noise")) == 3
