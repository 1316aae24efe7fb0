import os
import subprocess
import sys

import pytest

from espnet2_realtse import corpora
from espnet2_realtse.corpora import headers
from espnet2_realtse.datadir import write_table
from espnet2_realtse.errors import InputError
from tests.conftest import ROOT
from tests.corpora.miniatures import everywhere, sound, speaker_folders


def test_db_sh_has_every_variable_empty_and_yields_to_the_environment():
    script = f"set -a; . '{ROOT}/egs2/realtse/tse1/db.sh'; env"
    output = subprocess.check_output(
        ["bash", "-uc", script], env={"AMI": "a b", "PATH": os.defpath}, text=True
    )
    values = dict(line.split("=", 1) for line in output.splitlines())
    for name in ("PATH", "PWD", "SHLVL", "_"):
        values.pop(name, None)
    assert values == dict.fromkeys(corpora.VARIABLES, "") | {"AMI": "a b"}


def test_the_checks_import_nothing_heavy():
    heavy = {"av", "espeakng_loader", "lhotse", "torch"}
    code = f"import sys, espnet2_realtse.corpora; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.parametrize(
    ("db", "cause"),
    [
        ({"AMI": "/no/such"}, "AMI=/no/such: .* does not exist"),
        ({"VOXCELEB2": "downloads"}, "not an open download"),
        ({"CHIME": "x"}, "did you mean 'CHIME6'"),
        ({"OWN_CORPUS": "."}, "has none of speech/"),
        ({"OWN_NOISE": "."}, "nothing usable"),
        ({"REAL_T": "."}, "expected REAL-T-dev"),
        ({"AISHELL4": ".", "WHAM": "downloads"}, "expected train_L"),
        ({"LIBRISPEECH": "downloads", "LIBRISPEECH_PARTS": "dev-claen"}, "did you mean 'dev-clean'"),
        ({"CHIME6": ".", "CHIME6_STRICT": "maybe"}, "true or false"),
    ],
)
def test_a_wrong_variable_stops_before_any_work(tmp_path, prepare, monkeypatch, db, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("espnet2_realtse.corpora.preparation.fetch")
    with pytest.raises(InputError, match=cause):
        prepare(**db)
    assert list(tmp_path.iterdir()) == []


def test_a_second_run_redoes_only_what_changed(tmp_path, prepare, monkeypatch):
    root = speaker_folders(tmp_path / "voices")
    (root / "test_pairs.tsv").write_text(
        "target,interferer,enrollment,sir_db\nvoice0/0.wav,voice1/0.wav,voice0/1.wav,0"
    )
    data = prepare(OWN_SPEECH=root, OWN_NOISE=root / "voice5")
    times = {path: path.stat().st_mtime_ns for path in data.glob("*/wav.scp")}
    opened, open_audio = [], headers.open_audio
    monkeypatch.setattr(headers, "open_audio", lambda path: opened.append(path) or open_audio(path))
    prepare(OWN_SPEECH=root, OWN_NOISE=root / "voice5")
    assert (opened, {path: path.stat().st_mtime_ns for path in times}) == ([], times)
    sound(root / "voice3/0.wav", 0.5)
    prepare(OWN_SPEECH=root)
    assert opened == [str(root / "voice3/0.wav")]
    assert everywhere(data, "utt2dur")["own-voice3-0"] == "0.5"
    assert not (data / "train_noise").exists()


def test_a_hand_made_directory_is_not_overwritten(tmp_path, prepare):
    write_table(tmp_path / "data/dev/wav.scp", {"mine": "a.wav"})
    with pytest.raises(InputError, match="stage 1 did not write this folder"):
        prepare()
    assert (tmp_path / "data/dev/wav.scp").read_text() == "mine a.wav\n"


def test_the_declaration_lists_each_split(tmp_path, prepare):
    declaration = (prepare(OWN_SPEECH=speaker_folders(tmp_path / "a|b")) / "data_used.md").read_text()
    assert f"| Own speech | `{tmp_path}/a\\|b` | train | 4 utterances of 2 speakers | 0.00 |" in declaration


def test_worker_processes_keep_the_order_and_the_faults(tmp_path, monkeypatch):
    monkeypatch.setattr(headers, "FILES_PER_WORKER", 2)
    entries = [str(sound(tmp_path / f"{n}.wav", n / 100)) for n in range(6)]
    fault, *seconds = headers.read_durations(entries, tmp_path / "cache", "test")
    assert "holds no samples" in str(fault)
    assert seconds == [n / 100 for n in range(1, 6)]
