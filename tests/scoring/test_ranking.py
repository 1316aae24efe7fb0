import pytest

from espnet2_realtse.errors import InputError
from espnet2_realtse.scoring.ranking import Entry, published, rank, read_entries


def entry(name, *figures):
    return Entry(name, dict(zip(("ter", "f1", "sim", "p808", "ovrl"), figures, strict=True)))


def test_ranks_are_dense_and_the_choice_of_dnsmos_can_change_the_winner():
    entries = [
        entry("a", 0.6, 0.8, 0.5, 3, 2),
        entry("b", 0.6001, 0.8, 0.5, 2, 3),
        entry("c", 0.7, 0.9, 0.4, 1, 1),
    ]
    assert [(p.entry.name, p.mean_rank) for p in rank(entries)] == [("a", 1.25), ("b", 1.5), ("c", 2)]
    assert rank(entries)[2].ranks == {"ter": 2, "f1": 1, "sim": 2, "p808": 3}
    assert rank(entries, "ovrl")[0].entry.name == "b"


def test_the_published_figures_give_the_published_winners():
    for track, quality, winners in (
        ("online", "ovrl", ["CARTSE", "DeepSound"]),
        ("offline", "p808", ["MERL", "PS4"]),
    ):
        placings = rank([entry for entry in published(track) if quality in entry.figures], quality)
        assert sorted(placing.entry.name for placing in placings[:2]) == winners


def test_a_table_from_a_spreadsheet(tmp_path):
    (tmp_path / "t.csv").write_text("Our runs\nSystem;TER;F1;SIM;P808;OVRL\nbig;0,61;86%;0,5;3,1;\n")
    entries = read_entries([tmp_path / "t.csv"])
    assert entries[0].figures == {"ter": 0.61, "f1": 0.86, "sim": 0.5, "p808": 3.1}
    with pytest.raises(InputError, match="big has no OVRL"):
        rank(entries, "ovrl")
