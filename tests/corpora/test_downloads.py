import io
import shutil
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from espnet2_realtse.corpora.downloads import Download, fetch
from espnet2_realtse.corpora.leakage import refusal
from espnet2_realtse.corpora.public import librispeech
from espnet2_realtse.corpora.variables import PUBLIC
from espnet2_realtse.errors import InputError
from tests.corpora.miniatures import everywhere, sound


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, start = self.server, int(self.headers["Range"][6:-1])
        site.requests.append((self.path, start))
        if (content := site.files.get(self.path)) is None or start >= len(content):
            return self.send_error(404 if content is None else 416)
        content = content[start:] if site.has_ranges else content
        self.send_response(206 if site.has_ranges else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.wfile.write(content[: site.limit])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(files={}, requests=[], has_ranges=True, limit=None)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def tarball(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return content.getvalue()


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_dropped_download_is_resumed(site, tmp_path, has_ranges):
    site.files["/a.wav"], site.limit, site.has_ranges = bytes(range(200)), 50, has_ranges
    item, target = Download(f"{site.url}/a.wav", "a.wav", 0), tmp_path / "a.wav"
    with pytest.raises(InputError, match="run again to resume"):
        fetch(item, target)
    assert not target.exists()
    site.limit = None
    fetch(item, target)
    assert site.requests[-1] == ("/a.wav", 50)
    assert target.read_bytes() == bytes(range(200))


def test_only_the_wanted_members_are_unpacked(site, tmp_path):
    files, zipped = {"x/keep.wav": b"1", "x/skip.wav": b"2"}, io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    site.files = {"/a.tar.gz": tarball(files), "/a.zip": zipped.getvalue()}
    for name in site.files:
        fetch(Download(site.url + name, "", 0, 1, "keep"), folder := tmp_path / name[1:] / "out")
        assert [path for path in folder.parent.rglob("*") if path.is_file()] == [folder / "x/keep.wav"]


@pytest.mark.parametrize(
    "content",
    [b"<html>", tarball({"a": bytes(range(256)) * 9})[:-60], tarball({"../a": b"1"})],
    ids=["page", "cut", "escaping"],
)
def test_a_damaged_archive_leaves_no_corpus(site, tmp_path, content):
    site.files["/a.tar.gz"] = content
    with pytest.raises(InputError, match="damaged archive"):
        fetch(Download(f"{site.url}/a.tar.gz", "a", 0, 1), tmp_path / "a")
    assert [path.name for path in tmp_path.iterdir()] == [".a.partial"]


def test_one_absent_file_does_not_stop_a_corpus_but_an_absent_archive_does(site, tmp_path):
    fetch(Download(f"{site.url}/a.wav", "a.wav", 0), tmp_path / "a.wav")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(InputError, match="is not on the server"):
        fetch(Download(f"{site.url}/a.zip", "a", 0, 1), tmp_path / "a")


def test_a_corpus_is_downloaded_once_if_it_fits(site, tmp_path, prepare, monkeypatch):
    audio = sound(tmp_path / "a.flac").read_bytes()
    for number, part in enumerate(librispeech.DOWNLOADED_BY_DEFAULT):
        site.files[f"/12/{part}.tar.gz"] = tarball(
            {f"LibriSpeech/{part}/{number}/1/{number}-1-0.flac": audio}
        )
    monkeypatch.setattr(librispeech, "OPENSLR", site.url)
    disk = SimpleNamespace(free=10e9)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: disk)
    with pytest.raises(InputError, match=r"takes about 13\.6 GB, but 10\.0 GB are free"):
        prepare(LIBRISPEECH="downloads")
    assert site.requests == []
    disk.free = 20e9
    prepare(LIBRISPEECH="downloads")
    assert len(everywhere(prepare(LIBRISPEECH="downloads"), "wav.scp")) == len(site.requests) == 3


def test_no_held_out_meeting_is_downloaded():
    urls = [
        item.url
        for name in ("AMI", "AISHELL4", "ALIMEETING", "CHIME6")
        for item in PUBLIC[name].downloads({})
    ]
    assert not [url for url in urls if any(word in url.lower() for word in ("dev", "eval", "test"))]
    assert not [url for url in urls if url.endswith(".wav") and refusal("", url, "ami")]
