import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from espnet2_realtse.scoring import token_error_rate
from espnet2_realtse.transcripts import align, tokens

words = st.lists(st.sampled_from(["red", "green", "blue"]), max_size=8)


def test_official_values(shared):
    for case in json.loads((shared / "golden/ter.json").read_text())["cases"]:
        texts, language, expected = (
            (case["reference"], case["hypothesis"]),
            case["language"],
            case["expected"],
        )
        assert tokens(texts[0], language, normalize=False) == expected["reference_tokens"]
        assert tokens(texts[1], language) == expected["hypothesis_tokens"]
        result = token_error_rate(*texts, language)
        assert (result.errors, result.reference_length) == (expected["errors"], expected["reference_length"])
        assert result.ter == pytest.approx(expected["ter"], abs=1e-9)
        both = token_error_rate(*texts, language, normalize_reference=True)
        assert both.ter == pytest.approx(case["ter_if_both_sides_normalised"], abs=1e-9)


@given(words, words)
def test_the_alignment_holds_both_texts_and_as_many_errors_as_are_counted(expected, heard):
    pairs = align(expected, heard)
    assert [a for a, _ in pairs if a] == expected and [b for _, b in pairs if b] == heard
    assert sum(a != b for a, b in pairs) == token_error_rate(" ".join(expected), " ".join(heard), "en").errors
