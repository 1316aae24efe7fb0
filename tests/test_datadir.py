import shlex

import kaldiio
import numpy as np
import pytest

from espnet2_realtse import datadir
from espnet2_realtse.audio import read_audio, write_audio
from espnet2_realtse.errors import InputError
from tests.signals import agreement_db, voice


def test_a_table_saved_on_windows_reads_like_a_clean_one(tmp_path):
    (tmp_path / "text").write_bytes("\ufeffb\ttwo  words \r\n\r\n  a\r\nc 你好\r\n".encode())
    assert datadir.read_table(tmp_path / "text") == {"b": "two  words", "a": "", "c": "你好"}


def test_tables_are_written_in_byte_order(tmp_path):
    datadir.write_table(tmp_path / "text", {"b": 1.5, "é": "x y", "B": "", "a-1": "z"})
    assert (tmp_path / "text").read_text() == "B\na-1 z\nb 1.5\né x y\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"a 1\na 2\n", "'a' is listed twice"), (b"a \xff\n", "not UTF-8"), (None, "No such")],
)
def test_a_faulty_table_is_named(tmp_path, content, cause):
    if content:
        (tmp_path / "utt2spk").write_bytes(content)
    with pytest.raises(InputError, match=f"utt2spk: {cause}"):
        datadir.read_table(tmp_path / "utt2spk")


def test_only_a_later_format_is_refused(tmp_path):
    datadir.check_format(tmp_path)
    datadir.mark_format(tmp_path)
    datadir.check_format(tmp_path)
    (tmp_path / "format_version").write_text("2\n")
    with pytest.raises(InputError, match="has format 2"):
        datadir.check_format(tmp_path)


def test_sources_are_the_directories_that_exist(tmp_path):
    for name in ("dev", "dev_rir", "train_noise"):
        datadir.write_table(tmp_path / name / "wav.scp", {})
    assert datadir.Sources.of_split(tmp_path, "dev") == datadir.Sources(
        tmp_path / "dev", rir=tmp_path / "dev_rir"
    )


def test_files_pipes_and_archives_give_the_same_crop(tmp_path):
    path = tmp_path / "a b.wav"
    write_audio(path, voice(1, rate=8000), 8000)
    samples = (voice(1, rate=8000) * 32768).round().astype(np.int16)
    kaldiio.save_ark(str(tmp_path / "a.ark"), {"a": (8000, samples)}, scp=str(tmp_path / "a.scp"))
    for entry in (str(path), f"cat {shlex.quote(str(path))} |", datadir.read_table(tmp_path / "a.scp")["a"]):
        assert agreement_db(read_audio(path, 0.25, 0.75), datadir.read_entry(entry, 0.25, 0.75)) > 60


def test_a_failing_pipe_is_named():
    with pytest.raises(InputError, match=r"false \|: gave no audio"):
        datadir.read_entry("false |")
