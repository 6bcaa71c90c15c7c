"""Parquet, workbooks, columns in memory, and cells that hold lists."""

import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from fairjax.errors import InputError
from fairjax.labels.columns import Columns
from fairjax.labels.score_lists import read_score_lists
from fairjax.labels.sources import read_vectors
from fairjax.labels.tables import NoHeaderError, Table, read_table

OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
COLUMNS = {
    "id": [7, 12, None],
    "score": [33.767, None, 76.705],
    "same": [True, False, True],
    "group": ["a", " b", None],
}


def read_columns(*arguments, **options):
    return Columns.of_table(read_table(*arguments, **options))


def in_memory(data):
    return Columns.of_table(Table.from_columns(data))


def write_workbook(path, sheets, hidden=(), merged="Z9:Z9"):
    def cell(value, place):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        return (
            "" if value is None else f'<c r="{place}" t="{"b" if isinstance(value, bool) else "n"}"><v>{+value}</v></c>'
        )

    listed = links = ""
    with zipfile.ZipFile(path, "w") as book:
        for number, (name, rows) in enumerate(sheets.items(), 1):
            state = "hidden" if name in hidden else "visible"
            listed += f'<sheet name="{name}" sheetId="{number}" state="{state}" r:id="r{number}"/>'
            links += f'<Relationship Id="r{number}" Type="{OFFICE}/worksheet" Target="worksheets/{number}.xml"/>'
            cells = [
                [cell(value, f"{chr(ord('A') + x)}{y}") for x, value in enumerate(row)] for y, row in enumerate(rows, 1)
            ]
            data = "".join(f"<row>{''.join(row)}</row>" for row in cells)
            sheet = f'<sheetData>{data}</sheetData><mergeCells><mergeCell ref="{merged}"/></mergeCells>'
            book.writestr(f"xl/worksheets/{number}.xml", f"<worksheet>{sheet}</worksheet>")
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{OFFICE}"><sheets>{listed}</sheets></workbook>')
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        main = f'<Relationship Id="r" Type="{OFFICE}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{main}</Relationships>")
    return path


def from_parquet(folder, columns=COLUMNS, expect=("score",)):
    pyarrow.parquet.write_table(pa.table(columns), folder / "t.parquet")
    return read_columns(folder / "t.parquet", expect)


def from_workbook(folder):
    rows = [["Scores"], [], [None, *COLUMNS], *([None, *row] for row in zip(*COLUMNS.values(), strict=True))]
    sheets = {"empty": [], "notes": [["Read me"]], "data": rows, "lists": [["x", 1]]}
    return read_columns(write_workbook(folder / "t.xlsx", sheets, hidden=["lists"]), ["score"])


def from_frame(_):
    group = pa.array(COLUMNS["group"], pa.string_view()).dictionary_encode()
    return Columns.of(pa.table(COLUMNS | {"group": group}).to_reader(), "the table")


@pytest.mark.parametrize("read", [from_parquet, from_workbook, from_frame, lambda _: in_memory(COLUMNS)])
def test_typed_columns_read_alike_from_every_source(tmp_path, read):
    table = read(tmp_path)
    assert table.names == list(COLUMNS)
    np.testing.assert_array_equal(table["score"].numbers(), [33.767, np.nan, 76.705])
    assert table["id"].cells.tolist() == ["7", "12", ""]
    assert table["same"].flags().tolist() == [True, False, True]
    assert table["group"].cells.tolist() == ["a", "b", ""]
    assert table["id"].text.tolist() == ["7", "12", ""]
    assert table.take(np.array([False, True, False]))["id"].numbers().tolist() == [12]


def test_a_workbook_s_messages_name_its_own_rows(tmp_path):
    with pytest.raises(InputError, match=r"t\.xlsx, row 4, column 'group': 'a' is not a number"):
        from_workbook(tmp_path)["group"].numbers()


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    rows = [["group", "score"], ["a", 1], [None, 2], [None, 3]]
    book = write_workbook(tmp_path / "t.xlsx", {"data": rows}, merged="A2:A3")
    assert read_columns(book, ["score"])["group"].cells.tolist() == ["a", "a", ""]


def test_several_sheets_with_data_are_a_question(tmp_path):
    book = write_workbook(tmp_path / "t.xlsx", {"dev": [["score"], [1]], "test": [["score"], [2]]})
    with pytest.raises(InputError, match="sheets 'dev', 'test'"):
        read_columns(book, ["score"])


def test_parquet_must_have_an_expected_column(tmp_path):
    with pytest.raises(NoHeaderError, match="only id, score"):
        from_parquet(tmp_path, expect=["path"])


def test_a_list_of_scores_may_be_parquet_or_a_workbook(tmp_path):
    from_parquet(tmp_path, {"score": [0.5, 0.75]})
    book = write_workbook(tmp_path / "t.xlsx", {"data": [[0.25], [1.125]]})
    scores, *_ = read_score_lists(tmp_path / "t.parquet", book, counted=False)
    assert scores.tolist() == [0.5, 0.75, 0.25, 1.125]


def test_arrays_of_any_type_are_columns():
    table = in_memory(
        {"mixed": np.array([7.0, "x"], object), "short": np.float32([0.1, np.nan]), "e": np.float16([[1, 2], [3, 4]])}
    )
    assert table["mixed"].cells.tolist() == ["7", "x"]
    assert table["short"].cells.tolist() == ["0.1", ""]
    assert read_vectors([table["e"]]).tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match="'a' has 1, 'b' has 2"):
        in_memory({"a": [1], "b": [1, 2]})


@pytest.mark.parametrize(
    "cell", [[1.125, -2.0], "[1.125, -2]", "[ 1.125\n -2. ]", "(1.125,-2e0)", "[np.float32(1.125), np.float32(-2.0)]"]
)
def test_a_list_reads_alike_however_it_is_written(tmp_path, cell):
    vectors = read_vectors(from_parquet(tmp_path, {"e": [None, cell]}, ["e"]).members)
    np.testing.assert_array_equal(vectors, [[np.nan, np.nan], [1.125, -2]])


@pytest.mark.parametrize(
    ("cell", "message"), [("[1]", "1 values, where"), ("[1 ... 2]", "NumPy cut"), ("[1, x]", "'x' is not a number")]
)
def test_a_bad_list_is_named(cell, message):
    with pytest.raises(InputError, match=f"row 3, column 'e': {message}"):
        read_vectors(in_memory({"e": ["[1, 2]", "", cell]}).members)


def test_a_box_is_no_list_of_features():
    table = Table.from_columns({"box": ["", "[1.5, 2.5, 3.5, 4.5]"], "e": ["", str([0.5] * 6)], "f": [None, [1.0]]})
    assert [column.holds_lists() for column in table.values.values()] == [False, True, True]
