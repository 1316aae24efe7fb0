import dataclasses

import pytest
import soundfile

from espnet2_realtse.errors import InputError
from espnet2_realtse.inference import extract_pairs
from espnet2_realtse.pairs import Pair, output_path
from tests.inference.tiny import ENROLLMENT, MIXTURE, Gain, extractor
from tests.signals import agreement_db


@pytest.fixture
def pairs(tmp_path):
    soundfile.write(tmp_path / "e.wav", ENROLLMENT, 16000)
    for name in "abc":
        soundfile.write(tmp_path / f"{name}.wav", MIXTURE, 16000)
    entries = {"a": f"{tmp_path}/a.wav", "b": f"{tmp_path}/b.wav", "c": f"cat {tmp_path}/c.wav |"}
    common = {"dataset": "set", "language": "en", "enrollment": f"{tmp_path}/e.wav", "duration": 1}
    return [Pair(id=name, mixture_id=name, mixture=entry, **common) for name, entry in entries.items()]


def worked(pairs, out, gain=0.5, **options):
    """How many pairs a run had to extract."""
    model = Gain(gain)
    extract_pairs(extractor(model), pairs, out, **options)
    return model.enrolled


def test_jobs_share_the_pairs_and_only_what_changed_is_redone(pairs, tmp_path):
    out = tmp_path / "out"
    assert [worked(pairs, out, job=job, jobs=2) for job in (1, 0, 0)] == [1, 2, 0]
    assert (out / "spk1.scp").read_text().split()[1::2] == [str(output_path(out, pair)) for pair in pairs]
    for pair in pairs:
        assert agreement_db(MIXTURE / 2, soundfile.read(output_path(out, pair))[0]) > 60
    soundfile.write(tmp_path / "c.wav", -MIXTURE, 16000)
    output_path(out, pairs[0]).write_bytes(b"damaged")
    assert worked(pairs, out) == 2
    soundfile.write(tmp_path / "e.wav", -ENROLLMENT, 16000)
    assert [worked(pairs, out), worked(pairs, out, gain=0.25), worked(pairs, out, gain=0.25)] == [3, 3, 0]
    assert [worked(pairs, out, gain=0.25, rttm=True, overwrite=False) for _ in range(2)] == [3, 0]


def test_another_models_outputs_are_kept_on_request(pairs, tmp_path):
    worked(pairs, tmp_path / "out")
    with pytest.raises(InputError, match=r"3 of 3 .* exists"):
        worked(pairs, tmp_path / "out", gain=0.25, overwrite=False)
    assert worked(pairs, tmp_path / "out", overwrite=False) == 0


def test_a_bad_pair_stops_no_other_and_leaves_no_stale_output(pairs, tmp_path):
    out = tmp_path / "out"
    worked(pairs, out)
    (tmp_path / "a.wav").unlink()
    with pytest.raises(InputError, match=r"1 of 3 .*a\.wav: no such file"):
        worked(pairs, out, gain=0.25)
    assert [output_path(out, pair).exists() for pair in pairs] == [False, True, True]


def test_a_data_directory_or_anothers_table_is_not_written_into(pairs, tmp_path):
    for name, cause in (("spk1.scp", "exists"), ("wav.scp", "is a data directory")):
        (tmp_path / name).write_text("theirs")
        with pytest.raises(InputError, match=cause):
            worked(pairs, tmp_path, overwrite=False)
    assert (tmp_path / "spk1.scp").read_text() == "theirs"


def test_an_output_that_is_another_pairs_input_is_refused(pairs, tmp_path):
    worked(pairs, tmp_path)
    pairs[1] = dataclasses.replace(pairs[1], mixture=str(output_path(tmp_path, pairs[0])))
    with pytest.raises(InputError, match="is an input"):
        worked(pairs, tmp_path, gain=0.25)
