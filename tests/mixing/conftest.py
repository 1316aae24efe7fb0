import pytest

from espnet2_realtse.config import merge
from espnet2_realtse.mixing import Mixer, MixingConfig
from tests.mixing.material import write_sources

UNTOUCHED = {"reverb_probability": 0, "noise_probability": 0}


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    return write_sources(tmp_path_factory.mktemp("sources"))


@pytest.fixture
def draw(sources):
    """Examples of one route. Unless `dry` is off, they have neither reverberation nor noise."""

    def examples(count, route="simulated", dry=True, sources=sources, **settings):
        base = {"routes": {route: 1}} | ({"mixture": UNTOUCHED, "enrollment": UNTOUCHED} if dry else {})
        mixer = Mixer(MixingConfig.parse(merge(base, settings), "test"), sources, seed=0)
        return [mixer.example(0, index) for index in range(count)]

    return examples
