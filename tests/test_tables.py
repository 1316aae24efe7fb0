import pytest

from espnet2_realtse.errors import InputError
from espnet2_realtse.tables import read_rows, to_number, write_rows

ROWS = [{"id": "007", "full_text": "null"}, {"id": "NA", "full_text": "a, b"}]


def read(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return read_rows(tmp_path / "t.csv", required=("id", "full_text"))


@pytest.mark.parametrize(
    "text",
    [
        'id,full_text\n007,null\nNA,"a, b"',
        '\ufeffid,full_text\r\n007,null\r\nNA,"a, b"\r\n',
        "sep=;\nID;Full Text;\n007;null;\n;;\n\nNA;a, b;\n",
        'Test set, June\n\nid\tfull_text\n007\tnull\nNA\t"a, b"\n',
        'id, full_text\n 007 , null\nid,full_text\nNA, "a, b"\n',
    ],
)
def test_files_as_people_save_them_give_the_same_text_cells(tmp_path, text):
    assert read(tmp_path, text) == ROWS


def test_a_quotation_mark_in_a_tab_separated_transcript_is_text(tmp_path):
    rows = read(tmp_path, 'id\tfull_text\n1\t"Stop, he said\n2\t"No" she said\n')
    assert [row["full_text"] for row in rows] == ['"Stop, he said', '"No" she said']


def test_a_spreadsheets_line_break_in_a_tab_separated_cell_is_text(tmp_path):
    rows = read(tmp_path, 'id\tfull_text\n1\t"Stop,\nhe said ""no"""\n2\t"Go\n3\tgone"\n')
    assert [row["full_text"] for row in rows] == ['Stop,\nhe said "no"', '"Go', 'gone"']
    with pytest.raises(InputError, match=r"t\.csv:4: has more cells than the header; remove any tab"):
        read(tmp_path, 'id\tfull_text\n1\t"a\nb"\n2\ta\tb\n')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "is empty"),
        ("id,text\n1,a\n", "lacks the column 'full_text'"),
        ("id,full_text,ID\n", "'id' appears twice"),
        ("id,full_text\n1,a\n2,a, b\n", "t.csv:3: has more cells"),
        ('id,full_text\n1,"a\n2,b\n', "t.csv:2: not valid CSV"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_written_text_is_no_formula_and_reads_back(tmp_path):
    write_rows(tmp_path / "t.csv", [{"text": "=1+1", "number": -2.5}], ["text", "number", "absent"])
    assert (tmp_path / "t.csv").read_text() == "text,number,absent\n'=1+1,-2.5,\n"
    assert read_rows(tmp_path / "t.csv") == [{"text": "=1+1", "number": "-2.5", "absent": ""}]


@pytest.mark.parametrize("cell", ["nan", "inf", "1,234.5", "two"])
def test_what_is_not_a_finite_number_is_refused(cell):
    with pytest.raises(InputError, match="place: "):
        to_number(cell, "place")
