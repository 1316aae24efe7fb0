"""Token error rate, with the text normalisation of the REAL-TSE Challenge's scorer."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

# Written without spaces, and so counted by character.
CHARACTER_LANGUAGES = ("zh", "yue", "ja", "th")


@dataclass(frozen=True)
class TokenErrors:
    errors: int
    reference_length: int

    @property
    def ter(self) -> float | None:
        """Not clipped at 1. None for a reference without tokens, which is left out of means."""
        return self.errors / self.reference_length if self.reference_length else None


@cache
def _normalizer(english: bool) -> Callable[[str], str]:
    warnings.filterwarnings("ignore", category=SyntaxWarning, module=".*whisper_normalizer")  # a docstring's
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    return EnglishTextNormalizer() if english else BasicTextNormalizer()


@cache
def _simplifier() -> Callable[[str], str]:
    import opencc

    return opencc.OpenCC("t2s").convert


def tokens(text: str, language: str, normalize: bool = True) -> list[str]:
    """
    >>> tokens("Dr. Wu's (late).", "en"), tokens("這個 PPT", "zh")
    (['doctor', 'wu', 'is', 'late'], ['这', '个', 'p', 'p', 't'])
    """
    if language == "en":
        text = text.replace("…", "")
    if normalize:
        # The normalisers would drop the words between round brackets.
        text = _normalizer(language == "en")(text.replace("(", "").replace(")", ""))
    if language == "zh":
        text = _simplifier()(text)
    if language in CHARACTER_LANGUAGES:
        return list("".join(text.split()))
    return text.replace(".", "").split()


def token_error_rate(
    reference: str, hypothesis: str, language: str, normalize_reference: bool = False
) -> TokenErrors:
    """The official rule normalises the hypothesis only, because REAL-T's references come normalised.

    Any other transcript, such as LibriSpeech's capitals, needs `normalize_reference`.

    >>> token_error_rate("we meet on monday", "We meet Monday.", "en").ter
    0.25
    """
    import kaldialign

    expected = tokens(reference, language, normalize_reference)
    heard = tokens(hypothesis, language)
    errors = kaldialign.edit_distance(expected, heard)["total"] if expected else len(heard)
    return TokenErrors(errors, len(expected))


def align(expected: list[str], heard: list[str]) -> list[tuple[str, str]]:
    """Pair up the tokens; an empty one stands opposite an insertion or a deletion.

    >>> align(["a", "b", "c"], ["a", "c"])
    [('a', 'a'), ('b', ''), ('c', 'c')]
    """
    import kaldialign

    return kaldialign.align(expected, heard, "")
