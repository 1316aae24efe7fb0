import pytest

from espnet2_realtse.errors import InputError
from espnet2_realtse.files import atomic, read_json, read_text, write_text


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(OSError, match="disk full"), atomic(tmp_path / "a.txt") as draft:
        draft.write_text("half")
        raise OSError("disk full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_folder_replaces_the_old_one_whole(tmp_path):
    for name in ("old", "new"):
        with atomic(tmp_path / "folder") as draft:
            write_text(draft / name, name)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["folder", "new"]


@pytest.mark.parametrize(
    ("content", "read", "cause"),
    [
        (None, read_text, "No such file"),
        ("é".encode("utf-16"), read_text, "not UTF-8"),
        (b"{", read_json, "JSON"),
    ],
)
def test_an_unreadable_file_is_named(tmp_path, content, read, cause):
    if content:
        (tmp_path / "input").write_bytes(content)
    with pytest.raises(InputError, match=f"input.*{cause}"):
        read(tmp_path / "input")
