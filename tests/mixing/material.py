"""Small data directories in which each speaker hums their own pitch, so that a test can tell who is heard."""

import numpy as np

from espnet2_realtse.audio import write_audio
from espnet2_realtse.datadir import Sources, write_table
from espnet2_realtse.files import write_text

PITCHES = {f"{corpus}-{n}": 400 + 300 * (3 * c + n) for c, corpus in enumerate("ab") for n in range(3)}
PEOPLE = {"ann": 500, "bob": 1100, "cy": 1700}
# Ann and Bob overlap from 3 to 4 s. Nobody may use 17 to 19 s.
TURNS = [("ann", 0, 4), ("bob", 3, 7), ("cy", 8, 11), ("ann", 12, 15), ("bob", 16, 22), ("cy", 23, 26)]
MEETING_SECONDS = 27


def hum(seconds, pitch):
    time = np.arange(round(seconds * 16000)) / 16000
    return (0.1 * (1.1 - np.cos(6 * np.pi * time)) * np.sin(2 * np.pi * pitch * time)).astype(np.float32)


def band_power(wave, pitch):
    """The power within 60 Hz of `pitch`."""
    near = np.abs(np.fft.rfftfreq(len(wave), 1 / 16000) - pitch) < 60
    return 2 * np.sum(np.abs(np.fft.rfft(wave)[near]) ** 2) / len(wave) ** 2


def pitch_of(wave):
    return np.argmax(np.abs(np.fft.rfft(wave))) * 16000 / len(wave)


def decibels(signal, other):
    return 10 * np.log10(np.sum(np.square(signal, dtype=float)) / np.sum(np.square(other, dtype=float)))


def write_pool(folder, clips):
    """`clips` maps (speaker, name) to a wave. What precedes the first dash is the corpus."""
    waves = {f"{speaker}-{name}": (speaker, wave) for (speaker, name), wave in clips.items()}
    for key, (_, wave) in waves.items():
        write_audio(folder / "audio" / f"{key}.wav", wave)
    write_table(folder / "wav.scp", {key: folder / "audio" / f"{key}.wav" for key in waves})
    write_table(folder / "utt2spk", {key: speaker for key, (speaker, _) in waves.items()})
    write_table(folder / "utt2dur", {key: len(wave) / 16000 for key, (_, wave) in waves.items()})
    write_table(folder / "utt2corpus", {key: key.split("-")[0] for key in waves})
    write_table(folder / "text", {key: f"words of {key}" for key in waves})
    return folder


def write_meetings(folder, recordings, turns, closetalk=()):
    """`recordings` maps names to waves; what precedes an underscore is the meeting. All share the turns."""
    paths = {name: folder / "audio" / f"{name}.wav" for name in recordings}
    for name, wave in recordings.items():
        write_audio(paths[name], wave, subtype="FLOAT")
    rows = {f"{who}-{name}-{start}": (who, name, start, end) for name in paths for who, start, end in turns}
    write_table(folder / "wav.scp", paths)
    write_table(folder / "reco2dur", {name: len(wave) / 16000 for name, wave in recordings.items()})
    write_table(folder / "reco2meeting", {name: name.split("_")[0] for name in paths})
    write_table(folder / "reco2corpus", dict.fromkeys(paths, "talks"))
    write_table(folder / "segments", {key: f"{name} {a} {b}" for key, (_, name, a, b) in rows.items()})
    write_table(folder / "utt2spk", {key: row[0] for key, row in rows.items()})
    write_table(folder / "text", {key: f"{who} from {start}" for key, (who, _, start, _) in rows.items()})
    if closetalk:
        files = {key: folder / "audio" / f"{key}.wav" for key in closetalk}
        for key, wave in closetalk.items():
            write_audio(files[key], wave, subtype="FLOAT")
        write_table(folder / "closetalk.scp", files)
    return folder


def _track(person, turns):
    wave = np.zeros(MEETING_SECONDS * 16000, np.float32)
    for who, start, end in turns:
        if who == person:
            wave[start * 16000 : end * 16000] = hum(end - start, PEOPLE[who])
    return wave


def write_sources(root):
    """Everything that the four routes read. Ann's second turn has no pseudo-target; Cy's id is local."""
    rng = np.random.default_rng(0)
    lengths = {speaker: (2, 4, 5) if speaker != "b-2" else (2, 4, 5, 20, 20) for speaker in PITCHES}
    speech = {(s, n): hum(length, PITCHES[s]) for s in PITCHES for n, length in enumerate(lengths[s])}
    noise = {(f"{kind}-0", 0): rng.normal(0, 0.1, 30000).astype(np.float32) for kind in ("cafe", "wind")}
    decay = rng.normal(0, 0.03, 3000) * np.exp(-np.arange(3000) / 500)
    response = np.concatenate([np.zeros(1000), [0.9], decay]).astype(np.float32)

    clean = sum(_track(person, TURNS) for person in PEOPLE)
    names = ("one_near", "one_far", "two")
    noisy = {name: clean + rng.normal(0, 0.003, len(clean)).astype(np.float32) for name in names}
    arrays = {name: np.stack([wave, np.full_like(wave, 0.5)], 1) for name, wave in noisy.items()}
    meetings = write_meetings(root / "meetings", arrays, TURNS)
    write_text(meetings / "global_speakers", "ann\nbob\n")
    write_table(meetings / "unusable", {f"fault-{name}": f"{name} 17 19" for name in names})

    write_audio(root / "mirror" / "clean.wav", clean, subtype="FLOAT")
    write_table(root / "mirror" / "wav.scp", dict.fromkeys(names, root / "mirror" / "clean.wav"))
    projected, kept = root / "projected", [turn for turn in TURNS if turn != ("ann", 12, 15)]
    for person in PEOPLE:
        write_audio(projected / f"{person}.wav", _track(person, kept), subtype="FLOAT")
    write_table(projected / "wav.scp", {f"{n}/{p}": projected / f"{p}.wav" for n in names for p in PEOPLE})
    write_table(projected / "segments", {f"{n}{a}": f"{n}/{p} {a} {b}" for n in names for p, a, b in kept})
    return Sources(
        speech=write_pool(root / "speech", speech),
        meetings=meetings,
        noise=write_pool(root / "noise", noise),
        rir=write_pool(root / "rir", {("hall-0", 0): response}),
        mirror=root / "mirror",
        projected=projected,
    )
