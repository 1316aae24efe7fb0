import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from espnet2_realtse import spans

pairs = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 8)).map(lambda p: (p[0], p[0] + p[1])))


def covered(stretches):
    return {moment for start, end in stretches for moment in range(int(start), int(end))}


@given(pairs, pairs)
def test_spans_behave_as_sets_of_moments(some, holes):
    left = spans.subtract(some, holes)
    assert covered(left) == covered(some) - covered(holes)
    assert np.all(np.diff(left.ravel()) > 0)
    assert spans.total(spans.merge(some)) == len(covered(some))
    assert covered(spans.within(spans.as_spans(some), 5, 20)) == covered(some) & set(range(5, 20))
    meeting = [bool(covered([span]) & covered(holes)) for span in some]
    assert spans.meets(spans.as_spans(some), holes).tolist() == meeting
