import gzip

import numpy as np
import pytest

from fairjax.errors import InputError
from fairjax.labels.tables import lines, read_lines, read_table
from fairjax.labels.tables.delimiters import sniff

CLEAN = "score,same,group\n0.5,1,Māori\n-0.25,0,b\n"
# Without mtime the bytes hold the time, and so would the name of a test that takes them.
GZIPPED = gzip.compress(CLEAN.encode(), mtime=0)


def table_of(tmp_path, content, expect=("score", "same")):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / "t.csv", expect)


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
    assert table.numbers("score").tolist() == [0.5, -0.25]
    assert table.flags("same").tolist() == [True, False]
    assert table.text("group") == ["Māori", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("score,same\n\n", "no rows"),
        ("a,b\n1,2\n", "no header"),
        ("score,same\n0.1,1\n\n0,5,1\n", "line 4: 3 values under 2 columns"),
        ("title\nscore,same\n0.1,1\nhigh,0\n", "line 4, column 'score': 'high' is not a number"),
        ("score,same\n0.1,1\n0.2,maybe\n", "line 3, column 'same': 'maybe'"),
        ("score,same\n0.1,0\n0.2,-1\n", "both 0 and -1"),
        ("score,same\n0.1,Y\n0.2,x\n", "line 3.*both x and y"),
        ("score,same\n[%],(0/1)\n0.2,1\n", "line 2, column 'score': '\\[%\\]' is not a number. Correct or remove"),
        ("score;same\n0,1;1\n0.2;0\n", "line 3.*decimal commas"),
        ("score;same\n1,234;1\n999;0\n", "decimals or thousands"),
        ("score,same,Score\n1,1,1\n", "2 columns named"),
        ('score,same,name\n1,1,"a\n2,0,b\n3,0,c\n', "line 2: a quote"),
        (b"PK\x03\x04abc", "workbook"),
        (GZIPPED[:-9], "Cannot read"),
    ],
)
def test_a_fault_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}|{message}.*t.csv"):
        table = table_of(tmp_path, content)
        table.numbers("score"), table.flags("same")


def test_missing_numbers_are_nan_and_thousands_are_read(tmp_path):
    numbers = table_of(tmp_path, "score;same\n1.234,5;1\nNA;1\n;0\n1 000,5;0\n").numbers("score")
    np.testing.assert_array_equal(numbers, [1234.5, np.nan, np.nan, 1000.5])


def test_a_row_of_dashes_is_a_row_of_missing_values(tmp_path):
    assert table_of(tmp_path, "score|same\n-|-\n1|1\n").text("score") == ["-", "1"]


def test_spellings_of_a_group_are_merged_with_a_warning(tmp_path, caplog):
    table = table_of(
        tmp_path, "group,n\nEast Asian,1\neast  asian,2\nEast Asian,3\nEast Ａsian.,3\n,4\nOther,5\n", ["group"]
    )
    assert table.labels("group").tolist() == ["East Asian"] * 4 + ["", "Other"]
    assert "'east  asian' as 'East Asian'" in caplog.text


def test_windows_1252_is_read_with_a_warning(tmp_path, caplog):
    assert table_of(tmp_path, "score,name\n1,José\n".encode("cp1252")).text("name") == ["José"]
    assert "Windows-1252" in caplog.text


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
def test_a_name_far_down_a_file_decides_its_encoding(tmp_path, caplog, encoding, name):
    content = "score,group\n" + f"0.5,{'x' * 500}\n" * 500 + f"0.5,{name}\n"
    assert table_of(tmp_path, content.encode(encoding)).text("group")[-1] == name
    assert ("Windows-1252" in caplog.text) == (encoding == "cp1252")


def test_a_stray_windows_byte_does_not_split_a_group(tmp_path, caplog):
    table = table_of(tmp_path, "score,group\n1,Métis\n2,Métis\n".encode() + "3,Métis\n".encode("cp1252"))
    assert table.labels("group").tolist() == ["Métis"] * 3
    assert "'MÃ©tis' as 'Métis'" in caplog.text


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
