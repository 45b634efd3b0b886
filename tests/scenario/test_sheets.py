"""Users' tables give the same rows in each of Excel's encodings and in a workbook."""

import datetime

import openpyxl
import pytest

from trafficmbrl.errors import InputError
from trafficmbrl.scenario import sheets
from trafficmbrl.scenario.tables import Headings

HEADINGS = Headings({"street": ("street",), "value": ("value",)})


def write_workbook(path, rows):
    workbook = openpyxl.Workbook()
    workbook.active.append(["A cover sheet without the table"])
    worksheet = workbook.create_sheet("Data")
    for row in rows:
        worksheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("street", ["Kölner Straße", "Av. São João", "Rue d\u2019Été", "Ø"])
def test_text_is_decoded(tmp_path, encoding, street):
    path = tmp_path / "table.csv"
    path.write_text(f"Survey, May\nStreet;Value;Note\n{street};1,5;a, b, c", encoding=encoding)
    (table,) = HEADINGS.read_tables(path)
    assert table.header_cells == ["Street", "Value", "Note"]
    assert [row.cells for row in table.rows] == [{"street": street, "value": "1,5"}]


@pytest.mark.parametrize(
    ("encoding", "note"), [("cp850", "Grün"), ("mac_roman", "Forêt"), ("cp932", "雨、風")]
)
def test_a_note_in_another_code_page_is_harmless(tmp_path, encoding, note):
    (tmp_path / "table.csv").write_text(f"street,value,note\nMain,1,{note}", encoding=encoding)
    (table,) = HEADINGS.read_tables(tmp_path / "table.csv")
    assert table.rows[0].cells == {"street": "Main", "value": "1"}


def test_workbook_values_become_unambiguous_text(tmp_path):
    expected = {
        12.0: "12",
        1.234: "1.2340",
        datetime.time(7, 14, 59, 999_000): "07:15:00",
        datetime.datetime(2024, 2, 1, 7): "2024-02-01 07:00:00",
        datetime.timedelta(hours=24): "24:00:00",
        "#DIV/0!": "#DIV/0!",
    }
    rows = [[], [None, "Street", "Value"], *([None, "A", value] for value in expected)]
    (table,) = HEADINGS.read_tables(write_workbook(tmp_path / "table.xlsx", rows))
    assert [row.cells["value"] for row in table.rows] == list(expected.values())
    assert "sheet 'Data', row 3, column 'value'" in str(
        table.rows[0].make_error("value", "is odd.")
    )


@pytest.mark.parametrize("name", ["table.xlsx", "table.xls", "table.ods", "table.csv"])
def test_binary_data_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=f"{name}.*workbook"):
        HEADINGS.read_tables(tmp_path / name)


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_MB", "MAX_WORKBOOK_CELLS"])
def test_oversized_workbook_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(sheets, limit, 0)
    with pytest.raises(InputError, match="the limit is 0"):
        HEADINGS.read_tables(write_workbook(tmp_path / "table.xlsx", [["street", "value"]]))
