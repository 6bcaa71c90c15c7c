import bz2
import csv
import gzip

import numpy as np
import pytest

from fairjax.errors import InputError
from fairjax.labels.columns import Columns
from fairjax.labels.tables import delimited, lines, merge_spellings, read_lines, read_table
from fairjax.labels.tables.delimiters import sniff

CLEAN = "score,same,group\n0.5,1,Māori\n-0.25,0,b\n"
# Without mtime the bytes hold the time, and so would the name of a test that takes them.
GZIPPED = gzip.compress(CLEAN.encode(), mtime=0)


def read_columns(*arguments, **options):
    return Columns.of_table(read_table(*arguments, **options))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_long_text_is_read_again_as_a_stream(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(delimited, "_MOST_HELD_BYTES", 0)
    columns = table_of(tmp_path, pack('títle\nscore,same,note\n1,1,"a\nb"\n2,0\n3,0,c\n'.encode()))
    assert columns["note"].text.tolist() == ["a\nb", "", "c"]
    assert columns["score"].line(2) == "line 6"


def table_of(tmp_path, content, expect=("score", "same")):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_columns(tmp_path / "t.csv", expect)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        GZIPPED,
        CLEAN.replace(",1,", ",1E+00,"),
        CLEAN.replace("\n-", "\n\xa0,,\n\ufeffscore,same,group\n-"),
        bz2.compress(CLEAN.encode()),
        '"score" "same" "group"\n"1" 0.5 1 "Māori"\n"2" -0.25 0 "b"\n',
        "score\tsame\tgroup\nx.jpg\t0.5\t1\tMāori\ny.jpg\t-0.25\t0\tb\n",
        "score,same,group,score\n0.5,1,Māori,0.5\n-0.25,0,b,-0.25\n",
        "w,score,same,group,w\n1,0.5,1,Māori,2\n1,-0.25,0,b,2\n",
        "score,same,group\n0.5,1,Māori,,\n-0.25,0,b\n",
        "Score, by model\nsame\nScore,,\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# " + CLEAN.replace(",", " "),
        ' SCORE , "Same ",Group\n"0,5", TRUE , Māori\n"−0,25",false,b',
        ",score,same,group\n0,50%,genuine,Māori\n,score,same,group\n1,-2.5E-01,Impostor,b\n",
        "score,same,group\n.5,+1,Māori\n-.25,-1.0,b\n",
        f"```csv\n{CLEAN}```\n",
        "| score | same | group |\n|--:|:---:| --- |\n| 0.5 | 1 | Māori |\n| -0.25 | 0 | b |\n",
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, content):
    table = table_of(tmp_path, content)
    assert table["score"].numbers().tolist() == [0.5, -0.25]
    assert table["same"].flags().tolist() == [True, False]
    assert table["group"].cells.tolist() == ["Māori", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("score,same\n\n", "no rows"),
        ("score,same\n", "no rows"),
        ("score same", "no rows"),
        ("score,same\n" + "1,1\n" * 200 + "1,1\0\n", "line 202: a zero byte"),
        ("a,b\n1,2\n", "no header"),
        ("score,same\n0.1,1\n\n0,5,1\n", "line 4: 3 values under 2 columns"),
        ("title\nscore,same\n0.1,1\nhigh,0\n", "line 4, column 'score': 'high' is not a number"),
        ("score,same\n0.1,1\n0.2,maybe\n", "line 3, column 'same': 'maybe'"),
        ("score,same\n0.1,0\n0.2,-1\n", "both 0 and -1"),
        ("score,same\n0.1,Y\n0.2,x\n", "line 3.*both x and y"),
        ("score,same\n[%],(0/1)\n0.2,1\n", "line 2, column 'score': '\\[%\\]' is not a number. Correct or remove"),
        ("score;same\n0,1;1\n0.2;0\n", "line 3.*decimal commas"),
        ("score;same\n1,234;1\n999;0\n", "decimals or thousands"),
        ("score,same,score\n1,1,2\n", "2 columns named"),
        ("score,same\n0,5,1\n1,5,0\n2,5,1\n", "line 2: 3 values under 2 columns"),
        ('score,same,note\n1,1,"a\nb"\n\n2\n```\nhigh,0,c\n', "line 7, column 'score'"),
        ("score  same\r\n\r\n 1\t1 \r\nhigh 0\r\n", "line 4, column 'score'"),
        ("score;same\n76.705;1\n12.000;0\n", "line 2.*decimals or thousands"),
        ("score,same\n980,1\n76.705,0\n", "line 3.*decimals or thousands"),
        ("score;same;a;b\n76.705;1;0,5;0.5\n", "decimals or thousands"),
        ("score;same\n0,5;1\n1.234;0\n0,25;0\n", "line 3.*decimal commas"),
        (b"PAR1abc", "damaged Parquet"),
        ('score,same,name\n1,1,"a\n2,0,b\n3,0,c\n', "line 2: a quote"),
        (b"PK\x03\x04abc", "workbook"),
        (GZIPPED[:-9], "Cannot read"),
    ],
)
def test_a_fault_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}|{message}.*t.csv"):
        table = table_of(tmp_path, content)
        table["score"].numbers(), table["same"].flags()


def test_missing_numbers_are_nan_and_thousands_are_read(tmp_path):
    numbers = table_of(tmp_path, "score;same\n1.234,5;1\nNA;1\n;0\n1 000,5;0\n")["score"].numbers()
    np.testing.assert_array_equal(numbers, [1234.5, np.nan, np.nan, 1000.5])


def test_a_row_of_dashes_is_a_row_of_missing_values(tmp_path):
    assert table_of(tmp_path, "score|same\n-|-\n1|1\n")["score"].cells.tolist() == ["-", "1"]


def test_spellings_of_a_group_are_merged_with_a_warning(tmp_path):
    table = table_of(
        tmp_path, "group,n\nEast Asian,1\neast  asian,2\nEast Asian,3\nEast Ａsian.,3\n,4\nOther,5\n", ["group"]
    )
    names, codes, warnings = merge_spellings(table["group"].cells, "groups")
    assert [names[code] for code in codes] == ["East Asian"] * 4 + ["", "Other"]
    assert "'east  asian' as 'East Asian'" in warnings[0]


def test_windows_1252_is_read_with_a_doubt(tmp_path):
    table = table_of(tmp_path, "score,name\n1,José\n".encode("cp1252"))
    assert table["name"].cells.tolist() == ["José"]
    assert "Windows-1252" in table.doubts[0].text
    assert str(tmp_path) not in table.doubts[0].text


def test_a_windows_byte_past_the_detected_part_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "_DETECTED_BYTES", 1000)
    with pytest.raises(InputError, match="not text in one encoding"):
        table_of(tmp_path, ("score,name\n" + "1,a\n" * 5000 + "1,José\n").encode("cp1252"))


@pytest.mark.parametrize(("delimiter", "stops_pass"), [(",", False), (" ", True)])
def test_a_short_row_stops_a_pass_where_its_cells_may_have_moved(tmp_path, delimiter, stops_pass):
    table = table_of(tmp_path, "score,same,group\n1,1,a\n2,0\n3,0,b\n".replace(",", delimiter))
    assert table["group"].cells.tolist() == ["a", "", "b"]
    assert [doubt.stops_pass for doubt in table.doubts] == [stops_pass]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("score;ratio\n33.767;0,8\n980;1,36\n", [33767, 980]),
        ("score;ratio\n33.767;0.8\n980;1.36\n", [33.767, 980]),
        ('score,ratio\n"33,767",0.8\n"1,980",1.36\n', [33767, 1980]),
        ("score,same\n76.705,1\n12.000,0\n", [76.705, 12]),
        ("score;same\n76,705;1\n12,000;0\n", [76.705, 12]),
        ("score;same\n76.705;1\n1.012.000;0\n", [76705, 1012000]),
        ("score,same\nTrue,1\nFALSE,0\n", [1, 0]),
    ],
)
def test_the_whole_file_says_what_a_mark_means(tmp_path, content, expected):
    table = table_of(tmp_path, content)
    assert table["score"].numbers().tolist() == expected


def test_a_table_with_no_header_may_have_a_title_and_spaces_after_commas(tmp_path):
    (tmp_path / "t").write_text('|1x3 Title\n25, Private, "a, b", <=50K.\n38, ?, c, >50K.\n40, State, d, >50K.\n\n')
    table = read_columns(tmp_path / "t", header=None)
    assert table["1"].numbers().tolist() == [25, 38, 40]
    assert table["2"].cells.tolist() == ["Private", "?", "State"]
    assert table["3"].cells.tolist() == ["a, b", "c", "d"]
    assert table.members[0].lines.tolist() == [2, 3, 4]
    assert not table.doubts[0].stops_pass


def test_headings_that_span_columns_are_no_header(tmp_path):
    (tmp_path / "t").write_text("Details,Values,\nname,e0,e1\na,0.5,1\nb,2,0.5\n")
    assert read_columns(tmp_path / "t", header=None).names == ["name", "e0", "e1"]


def test_a_title_that_may_be_a_row_stops_a_pass(tmp_path):
    (tmp_path / "t").write_text("a 0.5\n" + "a b 0.25\n" * 9)
    assert read_columns(tmp_path / "t", header=None).doubts[0].stops_pass


def test_a_column_taken_alone_keeps_the_marks_of_its_file(tmp_path):
    score, *others = table_of(tmp_path, "score;w;w;w\n1.250;0,5;0,5;1\n")
    assert score.numbers().tolist() == [1250]
    assert [other.numbers().tolist() for other in others] == [[0.5], [1]]


def test_a_repeated_name_is_read_by_position(tmp_path):
    assert table_of(tmp_path, "score,w,w\n1,2,3\n")["3"].numbers().tolist() == [3]


@pytest.mark.parametrize("seed", range(5))
def test_rows_and_lines_agree_with_the_csv_module_across_blocks(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 128)
    kinds = ["{},1,a\n", '{},0,"b\nc"\n', "\n", ",,\n", "{},1\n", '{},0,"d,""e",,\r\n']
    rows = [kinds[kind].format(row) for row, kind in enumerate(np.random.default_rng(seed).integers(6, size=300))]
    content = "score,same,group\n" + "0,1,a\n" * 5 + "".join(rows)
    reader = csv.reader(content.splitlines(keepends=True))
    expected = [(reader.line_num, row[0], "".join(row[2:])) for row in reader if any(row)][1:]
    table = table_of(tmp_path, content)
    assert list(zip(table["score"].lines, table["score"].cells, table["group"].cells, strict=True)) == expected


def test_an_open_quote_is_found_in_a_long_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 128)
    with pytest.raises(InputError, match="line 3: a quote"):
        table_of(tmp_path, 'score,same\n1,1\n"1,0\n' + "1,1\n" * 500)


def test_lines_keep_their_numbers(tmp_path):
    (tmp_path / "list").write_bytes("a 1\r\n\r\n b 2 \r\n".encode("utf-16"))
    assert list(read_lines(tmp_path / "list")) == [(1, "a 1"), (3, "b 2")]


@pytest.mark.parametrize("limit", ["MAX_LINES", "MAX_BYTES"])
def test_limits_apply_to_the_unpacked_text(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(lines, limit, 500)
    with pytest.raises(InputError, match="past the limit"):
        table_of(tmp_path, gzip.compress(b"score,same\n" + b"1,1\n" * 1000))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["Ü60", "18–25", "Côte d’Ivoire", "±×÷"])
def test_a_name_far_down_a_file_decides_its_encoding(tmp_path, encoding, name):
    content = "score,group\n" + f"0.5,{'x' * 500}\n" * 500 + f"0.5,{name}\n"
    table = table_of(tmp_path, content.encode(encoding))
    assert table["group"].cells.tolist()[-1] == name
    assert bool(table.doubts) == (encoding == "cp1252")


def test_a_stray_windows_byte_does_not_split_a_group(tmp_path):
    table = table_of(tmp_path, "score,group\n1,Métis\n2,Métis\n".encode() + "3,Métis\n".encode("cp1252"))
    names, codes, warnings = merge_spellings(table["group"].cells, "groups")
    assert [names[code] for code in codes] == ["Métis"] * 3
    assert "'MÃ©tis' as 'Métis'" in warnings[0]


def test_a_file_that_fits_no_one_encoding_is_refused(tmp_path):
    with pytest.raises(InputError, match="not text in one encoding"):
        table_of(tmp_path, CLEAN.encode() + "3,1,Métis\n".encode("cp1252"))


@pytest.mark.parametrize(
    ("lines", "delimiter"),
    [
        (["0,5 1", "0,25 0"], " "),
        (["0.5, 1", "0.25, 0"], ","),
        (["ana,East Asian,0.5", "bea,South Asian,0.25"], ","),
        (["a a a/x,y 0.5", "a b b/1 0.25", "a c c/1 0.25"], " "),
        (["cosine similarity", "0,5", "0,25"], "\t"),
    ],
)
def test_the_delimiter_is_the_one_on_which_lines_agree(lines, delimiter):
    assert sniff(lines)[0] == delimiter
