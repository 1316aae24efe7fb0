"""Everyday sentences. They have no numbers, names or contractions, which recognisers spell in many ways."""

import numpy as np

_PEOPLE = (
    "my brother, my sister, your mother, our teacher, the doctor, the children, the old man, a young woman, "
    "the manager, my best friend, the students, his father, her husband, the police officer, our family, "
    "the little girl, the driver, somebody, the president, my grandmother"
)
_DEEDS = (
    "opened the window, bought a new computer, finished the report, found a beautiful picture, "
    "cleaned the kitchen, wanted a cup of coffee, wrote a long letter, forgot the question, "
    "listened to the music, talked about the weather, played with the dog, asked for more information, "
    "started a small business, watched the evening news, changed the subject, explained the problem, "
    "lost an important message, visited the museum, answered the telephone, waited for the train, "
    "prepared a wonderful dinner, told an interesting story, needed a glass of water, painted the house"
)
_TIMES = (
    "yesterday morning, last night, after breakfast, before the meeting, in the afternoon, this morning, "
    "during the summer, a few minutes ago, at the end of the day, on the way home, last week, "
    "early in the evening, after the party, a long time ago, for the first time, over the weekend"
)
_OPENINGS = (
    "i think that, we all know that, they told me that, it seems that, i remember that, "
    "everybody says that, i am sure that, she believes that, it is possible that, do you know that"
)
_REMARKS = (
    "that is a good idea, i do not think so, yes of course, thank you very much, what do you mean, "
    "that sounds interesting, i agree with you, can you say that again"
)


def _pick(choices: str, rng: np.random.Generator) -> str:
    return str(rng.choice(choices.split(", ")))


def draw_sentence(rng: np.random.Generator) -> str:
    """About four seconds of speech."""
    sentence = " ".join(_pick(part, rng) for part in (_PEOPLE, _DEEDS, _TIMES))
    if rng.random() < 0.6:
        return f"{_pick(_OPENINGS, rng)} {sentence}"
    return f"{sentence} and then {_pick(_DEEDS, rng)}"


def draw_remark(rng: np.random.Generator) -> str:
    return _pick(_REMARKS, rng)
