from types import SimpleNamespace

import pytest

from espnet2_realtse.pairs import output_path
from tests.judging import make_realt, stand_in_judges


@pytest.fixture
def tones(tmp_path):
    """Six pairs with perfect outputs, and the stand-in judges."""
    root, out = tmp_path / "root", tmp_path / "ours"
    pairs = make_realt(root, out)
    with stand_in_judges(tmp_path / "cache") as (judges, heard):
        files = [output_path(out, pair) for pair in pairs]
        yield SimpleNamespace(root=root, out=out, pairs=pairs, files=files, judges=judges, heard=heard)
