import numpy as np
import pytest

from espnet2_realtse.errors import InputError
from espnet2_realtse.scoring.statistics import estimate, paired_differences


def rows(values, pairs_a_mixture=1):
    return [
        {"id": f"{mixture}-{pair}", "dataset": "d", "mixture_id": mixture, "ter": value}
        for mixture, value in enumerate(values)
        for pair in range(pairs_a_mixture)
    ]


def test_the_interval_has_the_width_of_theory_and_repeats_of_a_mixture_do_not_narrow_it():
    values = np.random.default_rng(0).standard_normal(400)
    once, repeated = estimate(rows(values))["ter"], estimate(rows(values, 4))["ter"]
    assert once["mean"] == pytest.approx(values.mean())
    assert once["high"] - once["low"] == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.08)
    assert repeated == pytest.approx(once | {"count": 1600})


def test_unknown_values_are_not_counted_and_one_mixture_gives_no_interval():
    assert estimate(rows([0.5, None], 2)) == {"ter": {"mean": 0.5, "count": 2, "low": None, "high": None}}


def test_pairing_finds_a_small_steady_gain_among_pairs_that_vary_much():
    random = np.random.default_rng(0)
    first, noise = random.uniform(0, 2, 50), random.normal(0, 0.01, 50)
    gain = paired_differences(rows(first), rows(first - 0.02 + noise)[::-1])["ter"]
    assert gain["low"] < -0.02 < gain["high"] < 0 and gain["p"] < 0.001
    assert paired_differences(rows(first), rows(first + noise - noise.mean()))["ter"]["p"] > 0.9
    assert paired_differences(rows(first), rows(first))["ter"]["p"] == 1


def test_three_mixtures_prove_nothing_however_many_pairs_they_have():
    chance = paired_differences(rows([1, 1, 1], 20), rows([0, 0, 0], 20))["ter"]["p"]
    assert chance == pytest.approx(2 / 2**3, abs=0.02)


def test_other_pairs_cannot_be_compared():
    with pytest.raises(InputError, match="only one has 1-0"):
        paired_differences(rows([1]), rows([1, 2]))
