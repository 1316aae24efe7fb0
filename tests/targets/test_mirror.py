import numpy as np
import pytest

from espnet2_realtse.audio import read_audio, resample, write_audio
from espnet2_realtse.datadir import Sources, read_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.targets import TargetsConfig, collect_targets, prepare_targets
from espnet2_realtse.targets.mirror import Mirror
from tests.mixing.material import write_meetings
from tests.signals import agreement_db

RNG = np.random.default_rng(0)
CLEAN = (RNG.normal(0, 0.1, 160000) * np.repeat(RNG.random(40) < 0.6, 4000)).astype(np.float32)
NOISY = CLEAN + RNG.normal(0, 0.02, len(CLEAN)).astype(np.float32)
WIENER = TargetsConfig.parse({"enhancer": {"kind": "wiener"}, "mirror": True}, "test")


def recordings(folder, names):
    return Sources(meetings=write_meetings(folder, dict.fromkeys(names, NOISY), [("ann", 0, 10)]))


def mirror_of(tmp_path, enhanced):
    for name, wave in enhanced.items():
        write_audio(tmp_path / "enhanced" / f"{name}.wav", wave)
    enhancer = {"kind": "folder", "model": str(tmp_path / "enhanced")}
    config = TargetsConfig.parse({"enhancer": enhancer, "mirror": True}, "test")
    sources = recordings(tmp_path / "meetings", enhanced)
    prepare_targets(config, sources, tmp_path / "dump")
    return collect_targets(config, sources, tmp_path / "dump").mirror


def test_delay_gain_and_sign_are_undone_and_what_cannot_be_aligned_is_reported(tmp_path, caplog):
    enhanced = {
        "exact": CLEAN,
        "late": -0.3 * np.pad(CLEAN, (256, 0)),
        "early": 1.5 * CLEAN[100:],
        "drifting": np.concatenate([CLEAN[:80000], CLEAN[80050:]]),
        "other": resample(CLEAN[::-1].copy(), 16001),
    }
    mirror = mirror_of(tmp_path, enhanced)
    assert read_table(mirror / "reco2delay") == {"exact": "0", "late": "256", "early": "-100"}
    for path in read_table(mirror / "wav.scp").values():
        assert agreement_db(CLEAN[300:-300], read_audio(path)[300:-300]) > 45
    faults = read_table(mirror / "faults")
    assert "drifts" in faults["drifting"] and "unlike" in faults["other"] and "faults 2" in caplog.text


def test_an_enhancer_that_fails_on_everything_stops_the_stage(tmp_path):
    with pytest.raises(InputError, match="every file failed, such as a: the enhanced audio is silent"):
        mirror_of(tmp_path, {"a": 0 * CLEAN})


def test_shares_resume_and_redo_only_what_changed(tmp_path, monkeypatch):
    done, process, out = [], Mirror.process, tmp_path / "dump"
    monkeypatch.setattr(Mirror, "process", lambda step, name: done.append(name) or process(step, name))
    sources = recordings(tmp_path / "meetings", "abc")
    prepare_targets(WIENER, sources, out, job=0, jobs=2)
    with pytest.raises(InputError, match=r"b is not done \(1 in all\)"):
        collect_targets(WIENER, sources, out)
    (journal,) = out.rglob("*.jsonl")
    journal.write_text(journal.read_text()[:-5])  # as a killed job leaves it
    prepare_targets(WIENER, sources, out)
    assert done == ["a", "c", "b", "c"]
    first = collect_targets(WIENER, sources, out).mirror
    assert (
        agreement_db(CLEAN, read_audio(read_table(first / "wav.scp")["a"])) > agreement_db(CLEAN, NOISY) + 1
    )

    prepare_targets(WIENER, sources, out)
    assert collect_targets(WIENER, sources, out).mirror == first
    write_audio(sources.meetings / "audio" / "b.wav", NOISY / 2)
    (sources.meetings / "audio" / "c.wav").write_bytes(b"damaged")
    prepare_targets(WIENER, sources, out)
    second = collect_targets(WIENER, sources, out).mirror
    assert done[4:] == ["b", "c"] and second != first
    assert list(read_table(second / "wav.scp")) == ["a", "b"] and list(read_table(second / "faults")) == ["c"]


def test_what_nobody_may_use_is_not_enhanced(tmp_path):
    sources = recordings(tmp_path / "meetings", "ab")
    (sources.meetings / "unusable").write_text("x a 4 10\ny b 0 10\n")
    prepare_targets(WIENER, sources, tmp_path / "dump")
    (path,) = read_table(collect_targets(WIENER, sources, tmp_path / "dump").mirror / "wav.scp").values()
    assert agreement_db(CLEAN[:64000], read_audio(path, end=4)) > 10 and not read_audio(path, 5, 9).any()
