"""Who speaks when in a simulated conversation."""

import numpy as np

from espnet2_realtse import spans
from espnet2_realtse.audio import SAMPLE_RATE, to_samples
from espnet2_realtse.mixing.blending import LONGEST_UTTERANCE, Turns
from espnet2_realtse.mixing.clips import Clip
from espnet2_realtse.mixing.config import ConversationConfig
from espnet2_realtse.spans import Spans

SHORTEST_TURN = 0.1  # seconds left of a turn that the crop cuts
TARGET_SECONDS = 1.0  # of the target in a crop, if the turn is that long


def plan_turns(
    config: ConversationConfig, count: int, seconds: float, rng: np.random.Generator
) -> list[Spans]:
    """Each speaker's turns in seconds. The floor is held, passed on after a pause, or taken early."""
    turns: list[list[tuple[float, float]]] = [[] for _ in range(count)]

    def somebody_but(speaker: int) -> int:
        return (speaker + int(rng.integers(1, count))) % count

    speaker, start = int(rng.integers(count)), 0.0
    while start < seconds:
        length = rng.uniform(*config.turn_seconds)
        end = start + length
        turns[speaker].append((start, end))
        if count > 1 and rng.random() < config.backchannel_probability:
            brief = min(rng.uniform(*config.backchannel_seconds), length)
            onset = start + rng.random() * (length - brief)
            turns[somebody_but(speaker)].append((onset, onset + brief))
        start = end + rng.uniform(*config.pause_seconds)
        if count > 1 and rng.random() >= config.hold_probability:
            speaker = somebody_but(speaker)
            if rng.random() < config.overlap_probability:
                start = end - min(rng.uniform(*config.overlap_seconds), length / 2)
    return [spans.within(spans.merge(own), 0, seconds) for own in turns]


def draw_conversation(
    config: ConversationConfig, count: int, chunk: int, first: Clip | None, rng: np.random.Generator
) -> tuple[int, list[Turns]]:
    """Crop `chunk` samples in which the first source speaks. Gives the length and the turns of those heard.

    With `first`, nothing is cropped, and the first source has one turn: the whole of that clip.
    """
    needed = min(first.length, LONGEST_UTTERANCE) if first else chunk
    seconds = max(rng.uniform(*config.seconds), needed / SAMPLE_RATE)
    plan = [own for own in plan_turns(config, count, seconds, rng) if len(own)]
    plan = [plan[index] for index in rng.permutation(len(plan))]
    onset, offset = plan[0][rng.integers(len(plan[0]))]
    if first:
        length, start = to_samples(seconds), 0.0
    else:
        length, heard = chunk, min(offset - onset, TARGET_SECONDS, chunk / SAMPLE_RATE)
        bounds = [onset + heard - chunk / SAMPLE_RATE, offset - heard]
        earliest, latest = np.clip(bounds, 0, seconds - chunk / SAMPLE_RATE)
        start = earliest + rng.random() * (latest - earliest)
    cropped = [spans.within(own - start, 0, length / SAMPLE_RATE) for own in plan]
    cropped[1:] = [spans.at_least(own, SHORTEST_TURN) for own in cropped[1:]]
    turns = [[(to_samples(a), to_samples(b)) for a, b in own] for own in cropped]
    if first:
        begin = min(to_samples(onset), length - needed)
        turns[0] = [(begin, begin + needed)]
    return length, [own for own in turns if any(end > begin for begin, end in own)]
