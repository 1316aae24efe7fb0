import io
import tarfile
import threading
import zipfile
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from espnet2_realtse.errors import InputError
from espnet2_realtse.pretrained.download import file_of_wheel, local_path


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REALTSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/models"


@pytest.fixture
def site(monkeypatch):
    """A server of the test's own. It gives `site.body` with `site.status` and `site.headers`."""
    site = SimpleNamespace(body=b"weights", status=200, headers={}, requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests += 1
            self.send_response(site.status)
            for name, value in ({"Content-Length": len(site.body)} | site.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(site.body)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        site.url = f"http://127.0.0.1:{server.server_port}"
        yield site
        server.shutdown()


def archive(name):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:bz2") as tar:
        tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    return content.getvalue()


def test_a_file_and_an_archive_are_downloaded_once(site):
    assert {local_path(f"{site.url}/model.onnx").read_bytes() for _ in range(2)} == {b"weights"}
    site.body = archive("zipformer/tokens.txt")
    assert all((local_path(f"{site.url}/zipformer.tar.bz2") / "tokens.txt").exists() for _ in range(2))
    assert site.requests == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"status": 403}, "403"),
        ({"headers": {"Content-Length": 100}}, "could not be downloaded"),
        ({"headers": {"Content-Type": "text/html"}}, "a web page"),
        ({}, "damaged archive"),
        ({"body": archive("../../outside")}, "damaged archive"),
    ],
)
def test_a_failed_download_leaves_no_model(site, cache, change, message):
    vars(site).update(change)
    with pytest.raises(InputError, match=message):
        local_path(f"{site.url}/model.tar.bz2")
    assert all(path.suffix in (".lock", ".partial") for path in cache.iterdir())


def test_one_file_of_a_wheel_is_taken_if_its_checksum_is_right(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "voices-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("voices/weights.pt", "weights")
        metadata = "Metadata-Version: 2.1\nName: voices\nVersion: 1.0\nRequires-Dist: troublesome\n"
        wheel.writestr("voices-1.0.dist-info/METADATA", metadata)
        wheel.writestr("voices-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert (
        file_of_wheel("voices==1.0", "voices/weights.pt", sha256(b"weights").hexdigest()).read_text()
        == "weights"
    )
    with pytest.raises(InputError, match="checksum"):
        file_of_wheel("voices==1.0", "voices/weights.pt", sha256(b"others").hexdigest())
