"""Building tiny corpora, and reading what stage 1 made of them."""

import av
import numpy as np

from espnet2_realtse.audio import write_audio
from espnet2_realtse.datadir import optional_table, read_table
from espnet2_realtse.files import write_text
from tests.signals import voice


def sound(path, seconds=0.1, channels=1, rate=16000, pitch=120):
    wave = voice(seconds, pitch, rate)
    write_audio(path, np.tile(wave[:, None], channels), rate)
    return path


def long_silence(path, seconds, channels=1):
    """As long as a real meeting, at 100 samples a second."""
    write_audio(path, np.zeros((round(100 * seconds), channels), np.float32), 100)


def container(path, seconds=0.5, rate=44100):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream("aac", rate, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.tile(voice(seconds, rate=rate), (2, 1)), "fltp", "stereo")
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])


def speaker_folders(root, speakers=6, files=2):
    for speaker in range(speakers):
        for number in range(files):
            sound(root / f"voice{speaker}" / f"{number}.wav", 0.1 + 0.05 * number, pitch=100 + 20 * speaker)
    return root


def meeting(path, turns=((0, 0.4, "A"), (0.3, 0.9, "B"))):
    sound(path, 1)
    lines = (f"SPEAKER {path.stem} 1 {s} {e - s:.2f} <NA> <NA> {who} <NA> <NA>\n" for s, e, who in turns)
    write_text(path.with_suffix(".rttm"), "".join(lines))


def textgrid(path, tiers, end=10):
    """`tiers` maps a name to its (start, end, text)."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", f"xmax = {end}"]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        lines += [f"item [{number}]:", 'class = "IntervalTier"', f'name = "{name}"', "xmin = 0"]
        lines += [f"xmax = {end}", f"intervals: size = {len(intervals)}"]
        for index, (start, stop, text) in enumerate(intervals, 1):
            lines += [f"intervals [{index}]:", f"xmin = {start}", f"xmax = {stop}", f'text = "{text}"']
    write_text(path, "\n".join(lines) + "\n")


def everywhere(data, table, kind=""):
    """One table of all three splits."""
    tables = (optional_table(data / f"{split}{kind}" / table) for split in ("train", "dev", "test"))
    return {key: value for rows in tables for key, value in rows.items()}


def left_out(data):
    return (data / "left_out.txt").read_text().splitlines()


def assert_valid_kaldi(folder):
    """What Kaldi's validate_data_dir.sh asks for."""
    speakers, recordings = read_table(folder / "utt2spk"), read_table(folder / "wav.scp")
    for name in ("wav.scp", "utt2spk", "spk2utt", "segments", "text"):
        keys = [key.encode() for key in optional_table(folder / name)]
        assert keys == sorted(keys)
    by_speaker = [(key, who) for who, keys in read_table(folder / "spk2utt").items() for key in keys.split()]
    assert by_speaker == list(speakers.items())
    assert optional_table(folder / "text").keys() <= speakers.keys()
    if segments := optional_table(folder / "segments"):
        assert segments.keys() == speakers.keys()
        lengths = read_table(folder / "reco2dur")
        assert {value.split()[0] for value in segments.values()} == recordings.keys() == lengths.keys()
        for recording, start, end in map(str.split, segments.values()):
            assert 0 <= float(start) < float(end) <= float(lengths[recording])
    else:
        assert recordings.keys() == speakers.keys() == read_table(folder / "utt2dur").keys()
    assert (folder / "format_version").exists()
