import pytest

from espnet2_realtse.config import Range, Settings, load_yaml
from espnet2_realtse.errors import InputError


class Noise(Settings):
    snr_db: Range = (0, 20)


class Example(Settings):
    rate: float = 1.0
    noise: Noise | None = Noise()


def load(path):
    return Example.parse(load_yaml(path), path)


@pytest.mark.parametrize("text", ["rate: 1e-3\n", "\ufeffrate: 1.0e-3\r\n\r\n", "# title\n---\nrate: .001"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "a.yaml").write_bytes(text.encode())
    assert load_yaml(tmp_path / "a.yaml") == {"rate": 0.001}


def test_a_variant_states_only_what_differs(tmp_path):
    (tmp_path / "a.yaml").write_text("rate: 2\nnoise: {snr_db: [1, 2]}")
    (tmp_path / "b.yaml").write_text("base: a.yaml\nrate: 3")
    (tmp_path / "c.yaml").write_text("base: b.yaml\nnoise: null")
    assert load(tmp_path / "b.yaml") == Example(rate=3, noise=Noise(snr_db=(1, 2)))
    assert load(tmp_path / "c.yaml") == Example(rate=3, noise=None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("noise: {snr: [1, 2]}", "noise: unknown key 'snr'; did you mean 'snr_db'"),
        ("noise: {snr_db: [2, 1]}", "noise.snr_db: give the lower bound first"),
        ("rate: fast", "rate: .*not 'fast'"),
        ("rate: .nan", "rate: .*finite"),
        ("rate: 1\nrate: 2", "2: not valid YAML: 'rate' is set twice"),
        ("rate: !!python/name:os.system", "not valid YAML"),
        ("rate: [", "not valid YAML"),
        ("", "expected 'key: value' lines"),
        ("base: a.yaml", "is its own base"),
    ],
)
def test_a_fault_is_one_line_that_names_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"a\.yaml.*{cause}") as error:
        load(tmp_path / "a.yaml")
    assert "\n" not in str(error.value)
