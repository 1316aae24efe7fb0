import pytest

from espnet2_realtse import corpora
from tests.recipe_runs import Project


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    corpora.prepare(dict.fromkeys(corpora.VARIABLES, ""), folder / "data", folder / "downloads")
    return folder / "data"


@pytest.fixture
def project(tmp_path, demo_data, monkeypatch):
    import espnet2_realtse.training  # noqa: F401 (before any fork)

    for variable in (*corpora.VARIABLES, "train_cmd", "cuda_cmd", "decode_cmd"):
        monkeypatch.delenv(variable, raising=False)
    project = Project(tmp_path, demo_data)
    project.config()
    return project
