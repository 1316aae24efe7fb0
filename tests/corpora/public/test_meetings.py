"""The meeting corpora, as miniatures in their own layouts, with their known faults."""

import json
import shutil

import numpy as np
import pytest

from espnet2_realtse import spans
from espnet2_realtse.audio import write_audio
from espnet2_realtse.corpora.own_meetings import read_rttm
from espnet2_realtse.corpora.public import chime6
from espnet2_realtse.datadir import read_table
from espnet2_realtse.errors import InputError
from espnet2_realtse.files import write_json, write_text
from tests.corpora.miniatures import everywhere, left_out, long_silence, textgrid
from tests.signals import voice


def table(data, name):
    return everywhere(data, name, "_meetings")


def speech_of(data, speaker, recording):
    rows = (value.split() for key, value in table(data, "segments").items() if key.startswith(f"{speaker}-"))
    return spans.merge([(float(start), float(end)) for name, start, end in rows if name == recording])


def assert_same_speech(turns, speaker, found):
    expected = spans.merge([turn[:2] for turn in turns if turn.speaker == speaker])
    assert spans.total(expected) > 10
    assert spans.total(spans.subtract(expected, found)) + spans.total(spans.subtract(found, expected)) < 0.5


def test_aishell4(tmp_path, prepare):
    tiers = {"001-M": [(0, 1, ""), (1, 2, "<sil>"), (2, 3, "你<%>好。")], "002-F": [(2.5, 4, "<$>")]}
    good = ["train_L/20200706_L_R001S01C01", "train_M/20200703_M_R002S06C01", "train_S/20200616_S_R001S01C01"]
    broken, unannotated = "train_M/20200622_M_R002S07C01", "train_M/20200704_M_R002S01C01"
    for name in (*good, broken, unannotated, "test/L_R003S01C02", "train_S/S_R004S01C01"):
        long_silence(tmp_path / "a4" / f"{name.replace('/', '/wav/')}.flac", 10, 8)
        if name != unannotated:
            overlapping = {"001-M": [(0, 2, "你"), (1, 3, "好")]}
            textgrid(
                tmp_path / "a4" / f"{name.replace('/', '/TextGrid/')}.TextGrid",
                overlapping if name == broken else tiers,
            )
    data = prepare(AISHELL4=tmp_path / "a4")
    assert set(table(data, "wav.scp")) == {f"aishell4-{name[8:]}" for name in good}
    assert (len(table(data, "spk2utt")), len(table(data, "segments"))) == (6, 6)
    assert set(table(data, "text").values()) == {"你好"}
    assert table(data, "global_speakers") == table(data, "closetalk.scp") == {}
    assert [line.split(":")[0] for line in left_out(data)] == ["faulty", "faulty", "forbidden"]


def test_alimeeting_tiers_with_and_without_the_meeting(tmp_path, prepare):
    for name, prefix in (("R0003_M0046", ""), ("R0003_M0047", "R0003_M0047_"), ("R0004_M0001", "")):
        other = f"SPK{name[-4:]}"
        tiers = {f"{prefix}F_SPK0093": [(0, 2, "好")], f"{prefix}M_{other}": [(1, 3, "嗯")]}
        textgrid(tmp_path / f"ali/Train_Ali_far/textgrid_dir/{name}.TextGrid", tiers)
        long_silence(tmp_path / f"ali/Train_Ali_far/audio_dir/{name}_MS002.wav", 10, 8)
        for speaker in ("F_SPK0093", f"M_{other}"):
            long_silence(tmp_path / f"ali/Train_Ali_near/audio_dir/{name}_{speaker}.wav", 10)
    long_silence(tmp_path / "ali/Train_Ali_far/audio_dir/R0005_M0002_MS002.wav", 10)
    write_text(tmp_path / "ali/Train_Ali_far/textgrid_dir/R0005_M0002.TextGrid", "File type = ")
    data = prepare(ALIMEETING=tmp_path / "ali")
    assert len(table(data, "global_speakers")) == 4
    assert table(data, "closetalk.scp")["alimeeting-R0003_M0047/alimeeting-SPK0093"].endswith(
        "M0047_F_SPK0093.wav"
    )
    assert len(left_out(data)) == 1


def test_alimeeting_agrees_with_the_published_turns(shared, tmp_path, prepare):
    """The annotations are of held-out meetings, so the miniature gives them the names of training ones."""
    formats = shared / "corpus/formats/alimeeting"
    far = tmp_path / "ali/Train_Ali_far"
    for grid in (formats / "rebuilt/Eval_Ali_far/textgrid_dir").iterdir():
        for name in (grid.stem, grid.stem.replace("R8", "R0")):
            write_text(far / f"textgrid_dir/{name}.TextGrid", grid.read_text())
            long_silence(far / f"audio_dir/{name}_MS801.wav", 2000)
    data = prepare(ALIMEETING=tmp_path / "ali")
    assert [line.split(":")[0] for line in left_out(data)] == ["forbidden"] * 2
    (turns,) = read_rttm(formats / "rttm/R8001_M8004.rttm").values()
    for number in range(1, 5):  # the RTTM numbers the speakers SPK8013 to SPK8016 from 1
        found = speech_of(data, f"alimeeting-SPK{8012 + number}", "alimeeting-R0001_M8004_MS801")
        assert_same_speech(turns, str(number), found)


@pytest.mark.parametrize("zipped", [False, True])
def test_ami_agrees_with_the_published_turns(shared, tmp_path, prepare, zipped):
    """The native annotations are of held-out meetings, so three swap names with training ones."""
    formats, root = shared / "corpus/formats/ami", tmp_path / "corpus"
    swaps = {"ES2003a": "ES2010d", "ES2011a": "ES2002a", "ES2003b": "IS1003b"}
    annotations = root / "ami_public_manual_1.6.2"
    for path in (formats / annotations.name).glob("*/*.xml"):
        name, text = path.name, path.read_text("latin-1")
        for old, new in swaps.items():
            name, text = name.replace(old, new), text.replace(new, "unused").replace(old, new)
        # As in some real meetings, a speaker's letter does not give the channel.
        text = text.replace('channel="3" nxt_agent="D"', 'channel="4" nxt_agent="D"')
        write_text(annotations / path.parent.name / name, text)
    write_text(annotations / "words/ES2005a.A.words.xml", "<cut")
    write_text(annotations / "segments/ES2005a.A.segments.xml", "<cut")
    if zipped:
        shutil.make_archive(annotations, "zip", annotations)
        shutil.rmtree(annotations)
    for name in (*swaps.values(), "EN2002a", "ES2005a"):
        for microphone in ["Array1-01"] * (name != "IS1003b") + [f"Headset-{n}" for n in range(5)]:
            long_silence(root / f"{name}/audio/{name}.{microphone}.wav", 1200, 2 if name == "ES2010d" else 1)
    data = prepare(AMI=root)
    assert set(table(data, "wav.scp")) == {"ami-ES2010d", "ami-ES2002a"}
    assert table(data, "closetalk.scp")["ami-ES2010d/ami-MEE010"].endswith("ES2010d.Headset-4.wav")
    turns = read_rttm(formats / "rttm/ES2003a.rttm")["ES2003a"]
    for speaker in {turn.speaker for turn in turns}:
        assert_same_speech(turns, speaker, speech_of(data, f"ami-{speaker}", "ami-ES2010d"))
        assert f"ami-{speaker}" in table(data, "global_speakers")
    assert "ami-ES2010d 1 49.980 0.230 DAVE ami-MEE011\n" in "".join(
        p.read_text() for p in data.glob("*/words.ctm")
    )
    report = "\n".join(left_out(data))
    assert "has no IS1003b.Array1-01.wav" in report
    assert "ES2005a: its annotations are damaged" in report


def party(root, session, speakers, part="train"):
    """Twelve seconds. The first speaker is near array 1, and then the second near array 2."""
    entries = [
        {
            "start_time": "0:00:01.00",
            "end_time": "0:00:03.50",
            "speaker": speakers[0],
            "words": "[laughs] Hi, you.",
        },
        {"start_time": "0:00:04.00", "end_time": "0:00:05.00", "words": "[redacted]"},
        {"start_time": "0:00:07.00", "end_time": "0:00:09.00", "speaker": speakers[1], "words": "Yes."},
        {"start_time": "0:00:09.50", "end_time": "0:00:09.20", "speaker": speakers[1], "words": "Backwards."},
    ]
    write_json(root / f"transcriptions/{part}/{session}.json", entries)
    hiss = 0.01 * np.random.default_rng(0).standard_normal(12 * 16000)
    for array, nearness, gain in ((1, [1, 0.1], 0.2), (2, [0.1, 1], 1)):
        wave = gain * (np.repeat(nearness, 6 * 16000) * np.tile(voice(1), 12) + hiss)
        write_audio(root / f"audio/{part}/{session}_U0{array}.CH1.wav", wave)
    for speaker in speakers:
        long_silence(root / f"audio/{part}/{session}_{speaker}.wav", 12, 2)


def test_chime6(tmp_path, prepare, monkeypatch):
    monkeypatch.setattr(chime6, "STRETCH", 6)
    root = tmp_path / "parties"
    for session, speakers in {"S03": "P09 P11", "S04": "P09 P11", "S05": "P13 P14", "S19": "P49 P52"}.items():
        party(root, session, speakers.split())
    party(root, "S02", ["P05", "P06"], "dev")
    party(root / "dipco", "S06", ["P21", "P22"])
    data = prepare(CHIME6=root)
    assert set(table(data, "reco2meeting").values()) == {f"chime6-{s}" for s in ("S03", "S04", "S05", "S19")}
    trained = set(read_table(data / "train_meetings/reco2meeting").values())
    assert ("chime6-S03" in trained) == ("chime6-S04" in trained)
    assert set(table(data, "text").values()) == {"hi you", "yes"}
    assert len(table(data, "closetalk.scp")) == 6
    assert "chime6-S03/chime6-P11" not in table(data, "closetalk.scp")
    for array, usable in ((1, [[1, 4], [5, 6]]), (2, [[6, 12]])):
        rows = (value.split() for value in table(data, "unusable").values())
        holes = [(float(start), float(end)) for name, start, end in rows if name == f"chime6-S05_U0{array}"]
        assert spans.subtract([(0, 12)], holes).tolist() == usable
    assert "chime6-S19" not in table(prepare(CHIME6=root, CHIME6_STRICT="true"), "reco2meeting").values()


def test_chime6_times_in_seconds(shared):
    path = shared / "corpus/formats/chime6/falign/dev/S09.json"
    turns = chime6.read_transcription(str(path))
    assert len(turns) == len(json.loads(path.read_text()))
    assert turns[0][:3] == (65.58, 67.33, "P25")


def test_unsynchronised_chime5_is_refused(tmp_path, prepare):
    write_json(tmp_path / "transcriptions/train/S03.json", [{"start_time": {"original": "0:00:01.00"}}])
    with pytest.raises(InputError, match="is from CHiME-5"):
        prepare(CHIME6=tmp_path)
