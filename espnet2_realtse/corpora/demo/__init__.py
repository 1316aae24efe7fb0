"""A small synthetic corpus, so that the recipe runs without downloads. It has the layout of OWN_CORPUS."""

from pathlib import Path

from espnet2_realtse.files import atomic, file_digest, fingerprint, read_text, write_text


def make_demo_corpus(folder: Path) -> Path:
    """Make the corpus, unless this code has made it already."""
    stamp = fingerprint([file_digest(path) for path in sorted(Path(__file__).parent.glob("*.py"))])
    if not ((folder / "stamp").exists() and read_text(folder / "stamp") == stamp):
        from espnet2_realtse.corpora.demo.rendering import render_corpus

        with atomic(folder) as draft:
            render_corpus(draft)
            write_text(draft / "stamp", stamp)
    return folder
