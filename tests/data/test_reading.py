import csv
import io
import json
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.data.encoding import encode
from ringfence.data.formats.reading import as_frame, read_table
from ringfence.data.formats.writing import check_writable, write_table
from ringfence.data.inference import infer_schema
from ringfence.data.roles import Roles
from ringfence.errors import RingfenceError

CLEAN = """id,day,amount,shop,fraud
007,2024-01-31,1234.5,Café Zoë,0
008,2024-02-01,-20.25,"Müller, Sohn",1
009,2024-02-13,1500,O'Neil,0
010,2024-03-02,,Café Zoë,0
"""
GERMAN = """id;day;amount;shop;fraud
007;31.01.2024;1.234,50 €;Café Zoë;0
008;01.02.2024;20,25-;Müller, Sohn;1
009;13.02.2024;1.500;O'Neil;0
010;02.03.2024;;Café Zoë;0
"""
AMERICAN = """ID, Day, Amount, Shop, Fraud
007, 1/31/24, "$1,234.50", CAFÉ\u00a0ZOË, 0
008, 2/1/24, ($20.25), "Müller, Sohn", 1
009, 2/13/24, "1,500", O’Neil, 0
010, 3/2/24, n/a, Café Zoë, 0
"""
SAVED_AS = {
    "german": GERMAN.encode("cp1252"),
    "american": AMERICAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "utf-16 and tabs": GERMAN.replace(";", "\t").encode("utf-16"),
    "separator hint": f"sep=;\n{GERMAN}".encode(),
    "title": f"Payments, by day\nExported,2024-04-01\n\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("0\n", "0\n\n,,,,\n  \n").encode(),
    "total": f"{CLEAN}Total,,2714.25,,\n".encode(),
    "short total": f"{CLEAN}Total,2714.25\n\n".encode(),
    "repeated header": CLEAN.replace("009", "id,day,amount,shop,fraud\n009").encode(),
    "trailing separators": CLEAN.replace("\n", ",\n").encode(),
    "trailing separator in the header": CLEAN.replace("fraud", "fraud,").encode(),
}


def read(folder, content, name="bank.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(folder / name)


def features(frame):
    return encode(frame, infer_schema({"bank": frame}, Roles(label="fraud", id="id")))


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, way):
    frame = read(tmp_path, SAVED_AS[way])
    np.testing.assert_array_equal(features(frame), features(read(tmp_path, CLEAN)))
    np.testing.assert_array_equal(features(frame)[0], [1234.5, -20.25, 1500, np.nan])
    assert frame[:, 0].to_list() == ["007", "008", "009", "010"]


def test_every_format_gives_the_same_features(tmp_path):
    text = read(tmp_path, CLEAN)
    typed = text.cast({"amount": pl.Float64, "fraud": pl.Int8})
    typed = typed.with_columns(pl.col("day").str.to_date())
    typed.write_parquet(tmp_path / "a[1]*'.parquet")
    typed.write_ndjson(tmp_path / "a.jsonl")
    typed.write_json(tmp_path / "a.json")
    typed.write_excel(tmp_path / "a.XLSX")
    for source in [*tmp_path.iterdir(), typed, typed.to_pandas()]:
        np.testing.assert_array_equal(features(as_frame(source)), features(text))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    rows=st.lists(
        st.lists(st.text('abé中 ,;|\t"\n', max_size=5), min_size=2, max_size=2),
        min_size=1,
        max_size=6,
    ),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_reads_back_what_the_csv_module_wrote(tmp_path_factory, rows, separator, quoting):
    rows = [[str(number), *row] for number, row in enumerate(rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([["n", "p", "q"], *rows])
    frame = read(tmp_path_factory.getbasetemp(), text.getvalue())
    assert frame.columns == ["n", "p", "q"]
    assert [[(cell or "").strip() for cell in row] for row in frame.rows()] == [
        [cell.strip() for cell in row] for row in rows
    ]


def test_a_file_with_no_header_loses_no_row(tmp_path):
    frame = read(tmp_path, "A11  6 1169 1\nA12 48 5951 2 \n", "loans.data")
    assert frame.columns == ["column1", "column2", "column3", "column4"]
    assert frame.rows() == [("A11", "6", "1169", "1"), ("A12", "48", "5951", "2")]


@pytest.mark.parametrize("names", ["0,1,2", "0,1,label", ",a,b"])
def test_headers_that_pandas_writes_are_headers(tmp_path, names):
    assert read(tmp_path, f"{names}\n5,6,0\n7,9,1\n").height == 2


def test_a_shop_called_total_is_kept(tmp_path):
    assert read(tmp_path, "shop,amount,fraud\nShell,5,0\nBP,9,1\nTotal,30,0\n").height == 3


def test_ids_and_sort_codes_stay_as_typed(tmp_path):
    frame = read(tmp_path, "id,code,amount\n123 456,20-11-05,0.5\n124 456,30-01-07,1.5\n")
    assert frame.row(0) == ("123 456", "20-11-05", "0.5")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a,b,c\n1,2,3\nSECRET,2\n4,5,6\n", "Line 3 has 2 cell"),
        ("a.csv", "a,b,c\n1,2,3\n4,5,6\n1,2,3,SECRET\n", "Line 4 has 4 cell"),
        ("a.csv", "a,b,c\n" + "1,2,3\n" * 500 + "1,2\n1,2,3,\n", "Line 502 has 2 cell"),
        ("a.csv", 'a,b\n1,"SECRET\n2,x\n3,"y\n', "Line 2 has a quote"),
        ("a.csv", "a,b,a\n1,2,3\n", "Two columns are named 'a'"),
        ("a.csv", "a,b,A \n1,2,3\n", "Two columns are named 'A'"),
        ("a.csv", "a;b\n1.234;0\n950;1\n", "row 1 of column 'a' is ambiguous"),
        ("a.csv", "", "empty"),
        ("a.csv", "\n,,\n", "empty"),
        ("a.csv", bytes(range(256)) * 9, "not text"),
        ("a.csv", ",".join(f"c{i}" for i in range(10_001)), "limit is 10,000"),
        ("a.jsonl", '{"a": 1}\n{"a": ["SECRET"]}', "Line 2 is not a flat"),
        ("a.jsonl", '{"a": 1, "a": 2}', "each key once"),
        ("a.jsonl", '{"a":' + "[" * 100_000, "Line 1 is not a flat"),
        ("a.parquet", "SECRET", "not a whole Parquet"),
        ("a.xlsx", "SECRET", "not a whole xlsx"),
        ("a.pdf", "SECRET", "Cannot tell the format"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_faulty_file_is_named_and_never_quoted(tmp_path, name, content, message):
    with pytest.raises(RingfenceError, match=f"{name}: .*{message}") as raised:
        read(tmp_path, content, name)
    assert "SECRET" not in str(raised.value)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(RingfenceError, match=r"absent\.csv: No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(RingfenceError, match="folder"):
        read_table(tmp_path)


def test_json_keeps_mixed_huge_and_absent_values(tmp_path):
    records = [{"a": 1, "b": 2**70}, {"a": "n/a", "c": float("nan")}]
    frame = read(tmp_path, "\n".join(map(json.dumps, records)), "a.jsonl")
    assert frame.fill_nan(None).rows() == [("1", str(2**70), None), ("n/a", None, None)]


def test_a_workbook_keeps_every_digit_and_finds_its_table(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write(0, 0, "Cover")
        sheet = book.add_worksheet()
        sheet.write(0, 1, "Payments")
        sheet.write_row(2, 1, ["id", "rate", "when"])
        sheet.write_row(3, 1, ["007", 1.234567e-12])
        sheet.write(3, 3, datetime(2024, 1, 2, 9, 30), book.add_format({"num_format": "d/m/yy"}))
    assert read_table(tmp_path / "a.xlsx").to_dicts() == [
        {"id": "007", "rate": "1.234567e-12", "when": "2024-01-02 09:30:00"}
    ]


def test_a_small_workbook_with_a_vast_sheet_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "a")
        sheet.write(1_000_000, 16_000, "stray")
    with pytest.raises(RingfenceError, match="over the limit"):
        read_table(tmp_path / "a.xlsx")


def test_pandas_columns_of_any_type_are_taken():
    frame = pd.DataFrame(
        {
            0: [1.5, "n/a", None],
            "kind": pd.Categorical([5, 7, None]),
            "count": pd.array([1, None, 3], "Int64"),
            "shop": ["a", None, "c"],
        },
        index=[7, 8, 9],
    )
    assert as_frame(frame).rows() == [
        ("1.5", 5, 1, "a"),
        ("n/a", 7, None, None),
        (None, None, 3, "c"),
    ]


def test_score_files_run_no_formula(tmp_path):
    frame = pl.DataFrame({"=id": ["=1+1", " @x", "-5", "a", None], "score": [-1.0] * 5})
    write_table(frame, tmp_path / "a.csv", spreadsheet_safe=True)
    lines = (tmp_path / "a.csv").read_text().splitlines()
    assert lines == ["'=id,score", "'=1+1,-1.0", "' @x,-1.0", "-5,-1.0", "a,-1.0", ",-1.0"]
    write_table(frame, tmp_path / "a.parquet", spreadsheet_safe=True)
    assert read_table(tmp_path / "a.parquet").equals(frame)


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(RingfenceError, match=r"Try \.parquet"):
        write_table(pl.DataFrame({"a": [[1]]}), tmp_path / "a.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
    with pytest.raises(RingfenceError, match=r"\.csv or \.parquet"):
        check_writable(tmp_path / "a.xlsx")
    with pytest.raises(RingfenceError, match="not a folder"):
        check_writable(tmp_path / "a.csv" / "b.csv")


def test_types_that_only_pandas_has_become_text():
    frame = pd.DataFrame({"month": pd.period_range("2024-01", periods=1, freq="M")})
    assert as_frame(frame.assign(band=pd.cut([1], [0, 5]))).row(0) == ("2024-01", "(0, 5]")


def test_one_stray_decimal_comma_does_not_turn_a_column_into_thousands(tmp_path):
    lines = [f"{n},5.{n:03d}" for n in range(100)]
    (tmp_path / "stray.csv").write_text("\n".join(["id,amount", *lines, '100,"0,5"']))
    with pytest.raises(RingfenceError, match="amount"):
        read_table(tmp_path / "stray.csv")
