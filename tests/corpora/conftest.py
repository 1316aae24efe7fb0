import pytest

from espnet2_realtse import corpora
from tests.corpora.miniatures import assert_valid_kaldi


@pytest.fixture
def prepare(tmp_path):
    """Run stage 1 with the given variables, check every directory it wrote, and return the data folder."""

    def run(**db):
        data = tmp_path / "data"
        corpora.prepare({name: str(value) for name, value in db.items()}, data, tmp_path / "downloads")
        for table in data.glob("*/wav.scp"):
            assert_valid_kaldi(table.parent)
        return data

    return run
