import huggingface_hub
import pytest

from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.hub import local_folder


def test_a_folder_wins_over_the_hub(tmp_path, monkeypatch):
    (tmp_path / "owner" / "name").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert local_folder("owner/name").resolve() == tmp_path / "owner" / "name"


def test_a_hub_name_is_downloaded_at_its_revision(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(
        huggingface_hub,
        "snapshot_download",
        lambda *names, **options: calls.append((names, options)) or tmp_path,
    )
    assert local_folder("owner/name@v2", ["*.pt"]) == tmp_path
    assert calls == [(("owner/name",), {"revision": "v2", "allow_patterns": ["*.pt"]})]


def test_what_is_not_a_model_gets_one_line(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError("404 Client Error\nwith many more lines")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    (tmp_path / "model.pt").touch()
    for name, cause in {
        tmp_path / "model.pt": "is a file",
        tmp_path / "absent": "no such folder, and not a Hub name",
        "owner/absent": r"did not give it \(404 Client Error\);",
    }.items():
        with pytest.raises(InputError, match=f"^{name}: .*{cause}"):
            local_folder(name)
