import zipfile
from datetime import date, timedelta

import pytest

from tests.trainer.history.samples import MILL, TOWN, check, moments

DAYS = [moment.date() for moment in moments()[::24]]
NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
)


def cell(value):
    if isinstance(value, date):
        stored = f'"date" office:date-value="{value.isoformat()}"'
    elif isinstance(value, timedelta):
        stored = f'"time" office:time-value="PT{value // timedelta(hours=1):02}H00M00S"'
    else:
        stored = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
    return f"<table:table-cell office:value-type={stored}><text:p>{value}</text:p></table:table-cell>"


def spreadsheet(path, sheets):
    tables = "".join(
        f'<table:table table:name="{name}">'
        + "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
        + "</table:table>"
        for name, rows in sheets.items()
    )
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {NAMESPACES}>{body}</office:document-content>")
    return path


def hours_down(values, first):
    rows = ([t.date(), timedelta(hours=t.hour + first), value] for t, value in zip(moments(), values, strict=True))
    return [["Date", "Time", "Amps"], *rows]


def hours_across(values, first):
    rows = ([day, *values[24 * at : 24 * at + 24]] for at, day in enumerate(DAYS))
    return [["Load (A)"], ["Date", *(timedelta(hours=hour + first) for hour in range(24))], *rows]


@pytest.mark.parametrize("rows", [hours_down, hours_across])
@pytest.mark.parametrize("first", [0, 1], ids=["from 00:00", "to 24:00"])
def test_typed_dates_and_times_on_two_sheets(folder, rows, first):
    path = spreadsheet(folder.path / "log.ods", {"Town": rows(TOWN, first), "Mill": rows(MILL, first)})
    check(folder.read(path), town_a=TOWN, mill_a=MILL)
