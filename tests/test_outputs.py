"""Earful replaces only an earlier output of the same kind."""

import os
from importlib.resources import files
from pathlib import Path

import openpyxl
import pytest

from earful.rating.model import KIND as RATING_MODEL
from earful.report.document import Document
from earful.support import outputs
from earful.support.errors import EarfulError, FileError
from earful.support.outputs import check_outputs
from earful.surrogate.model import KIND as SURROGATE_MODEL
from earful.tables.writing import write_rows, write_table

STORED = Path(__file__).parent / "stored"
FORMATS = ["csv", "json", "parquet", "xlsx"]
RATED = outputs.table("a table of rated sounds", ["file", "rating", "low"], optional=["high"])
ROW = {"file": "fan.wav", "rating": 3.0, "low": 2.0}


def refused(path, kind, match="--overwrite", **options):
    with pytest.raises(FileError, match=match):
        check_outputs([(Path(path), kind)], **options)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("rows", [[], [ROW], [ROW | {"high": 4.0}] * 3])
def test_an_earlier_table_of_the_same_kind_may_be_replaced(format, rows):
    write_table(rows, path := Path(f"table.{format}"))
    check_outputs([(path, RATED)])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("row", [{"file": "fan.wav", "rating": 3.0}, ROW | {"my_mark": 1.0}])
def test_a_table_with_other_or_added_columns_needs_overwrite(format, row):
    write_table([row], path := Path(f"table.{format}"))
    refused(path, RATED)
    check_outputs([(path, RATED)], overwrite=True)


@pytest.mark.parametrize("name", [f"mine.{format}" for format in [*FORMATS, "html", "model"]])
@pytest.mark.parametrize("content", [b"\n\nmy notes", b"[1, 2]", b"[{}, 1]", b'{"a": []}', b"\xff\xfe\0", b"PK\3\4"])
def test_a_foreign_file_is_of_no_kind(name, content):
    Path(name).write_bytes(content)
    for kind in (RATED, outputs.REPORT, outputs.model(RATING_MODEL)):
        refused(name, kind)


@pytest.mark.parametrize("edit", ["sheet", "saved", "title"])
def test_a_workbook_that_its_user_worked_on_needs_overwrite(edit):
    write_table([ROW], "table.xlsx")
    book = openpyxl.load_workbook("table.xlsx")
    if edit == "sheet":
        book.create_sheet("Notes").append(["mine"])
    elif edit == "title":
        book.active.insert_rows(1)
    else:
        book.properties.lastModifiedBy = "A. User"
    book.save("table.xlsx")
    refused("table.xlsx", RATED)


def test_reports_and_models_are_known_by_their_content():
    Document("Title").write(Path("page.html"))
    check_outputs([(Path("page.html"), outputs.REPORT)])
    Path("network").write_bytes((files("earful.surrogate") / "annoyance.onnx").read_bytes())
    Path("regression").write_bytes((STORED / "bayesian-1.json").read_bytes())
    check_outputs(
        [(Path("network"), outputs.model(SURROGATE_MODEL)), (Path("regression"), outputs.model(RATING_MODEL))]
    )
    refused("network", outputs.model(RATING_MODEL))
    refused("regression", outputs.model(SURROGATE_MODEL))


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_never_replaced_under_any_name(link):
    write_table([ROW], "table.csv")
    link("table.csv", "other.csv")
    for output, read in (("table.csv", "other.csv"), ("other.csv", "table.csv")):
        refused(output, RATED, "never replaced", inputs=[None, Path(read)], overwrite=True)


def test_a_protected_file_a_pipe_and_one_name_for_two_outputs_are_refused():
    write_table([ROW], "table.csv")
    Path("table.csv").chmod(0o444)
    refused("table.csv", RATED, "write-protected")
    os.mkfifo("pipe.csv")
    refused("pipe.csv", RATED, "pipe", overwrite=True)
    with pytest.raises(FileError, match="two different outputs"):
        check_outputs([(Path("a.html"), outputs.REPORT), (Path("./a.html"), outputs.model(RATING_MODEL))])


def test_a_csv_table_that_a_spreadsheet_program_saved_needs_overwrite():
    write_table([ROW], path := Path("table.csv"))
    path.write_text(path.read_text(), "utf-8-sig")
    assert outputs.csv_headings(path) == list(ROW)
    refused(path, RATED)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("rows", [[ROW, ROW | {"high": 4.0}], [ROW | {"high": 4.0}, ROW]])
def test_rows_with_different_columns_are_refused_and_no_cell_is_dropped(format, rows):
    with pytest.raises(EarfulError, match="Rows 1 and 2 differ in the column 'high'"):
        write_table(rows, f"table.{format}")
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("format", ["csv", "parquet", "xlsx"])
def test_a_table_without_rows_still_has_its_headings(format):
    write_rows([], path := Path(f"events.{format}"), {"start": str, "lae_db": float})
    assert outputs.headings(path) == ["start", "lae_db"]
