"""Praat's TextGrid files, in which both Mandarin corpora give one tier to each speaker."""

import re

from espnet2_realtse.corpora.records import Turn
from espnet2_realtse.errors import InputError


def read_textgrid(path: str) -> list[Turn]:
    """Return a turn for each interval with text or a tag. The tier's name stands for the speaker."""
    import textgrid
    from lhotse.recipes.utils import normalize_text_alimeeting

    try:
        tiers = textgrid.TextGrid.fromFile(path).tiers
        return [
            Turn(float(item.minTime), float(item.maxTime), tier.name, normalize_text_alimeeting(item.mark))
            for tier in tiers
            for item in tier.intervals
            if re.sub(r"<sil>|\s", "", item.mark)
        ]
    except Exception as error:  # the library raises whatever its parser happens to meet
        raise InputError(f"{path}: not a valid TextGrid ({error!r})") from error
