"""Writers of the workbook formats that openpyxl lacks. Each takes {sheet name: rows}."""

import struct
import zipfile
from datetime import date, timedelta

import xlwt
from openpyxl.utils.datetime import to_excel

NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
)
PACKAGE = "http://schemas.openxmlformats.org/package/2006/relationships"
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
FORMATS = {0: "general", 14: "M/D/YY", 20: "h:mm", 46: "[h]:mm:ss"}
"""Excel's built-in number formats, by their ids."""


def write_ods(path, sheets):
    def cell(value):
        if isinstance(value, date):
            stored = f'"date" office:date-value="{value.isoformat()}"'
        elif isinstance(value, timedelta):
            stored = f'"time" office:time-value="PT{value // timedelta(hours=1):02}H00M00S"'
        else:
            stored = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        return f"<table:table-cell office:value-type={stored}><text:p>{value}</text:p></table:table-cell>"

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


def as_excel_stores(value):
    """The value, and the id of its format. As when it is typed, 24:00 is a duration and 23:00 a time of day."""
    if isinstance(value, date):
        return to_excel(value), 14
    if isinstance(value, timedelta):
        return to_excel(value), 46 if value.days else 20
    return value, 0


def write_xls(path, sheets):
    book = xlwt.Workbook()
    styles = {number: xlwt.easyxf(num_format_str=text) for number, text in FORMATS.items()}
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for row, cells in enumerate(rows):
            for column, (value, number) in enumerate(map(as_excel_stores, cells)):
                sheet.write(row, column, value, styles[number])
    book.save(path)


def record(kind, layout="", *fields, texts=()):
    """[MS-XLSB] 2.1.4. Every record here is under 128 bytes."""
    body = struct.pack(f"<{layout}", *fields)
    body += b"".join(struct.pack("<I", len(text)) + text.encode("utf-16-le") for text in texts)
    head = [kind] if kind < 128 else [kind & 127 | 128, kind >> 7]
    return bytes([*head, len(body)]) + body


def write_xlsb(path, sheets, packs_whole_numbers=False):
    def cell(column, value, number):
        style = list(FORMATS).index(number)
        if isinstance(value, str):
            return record(6, "II", column, style, texts=[value])
        if packs_whole_numbers and value == int(value):
            return record(2, "IIi", column, style, int(value) << 2 | 2)
        return record(5, "IId", column, style, value)

    def sheet(rows):
        parts = [record(129), record(148, "4I", 0, len(rows) - 1, 0, len(rows[-1]) - 1), record(145)]
        for row, cells in enumerate(rows):
            parts += [record(0, "I13x", row), *(cell(at, *as_excel_stores(each)) for at, each in enumerate(cells))]
        return b"".join([*parts, record(146), record(130)])

    def relations(targets):
        listed = "".join(
            f'<Relationship Id="{kind}{at}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
            for at, (kind, target) in enumerate(targets)
        )
        return f'<Relationships xmlns="{PACKAGE}">{listed}</Relationships>'

    names = [record(156, "II", 0, at + 1, texts=[f"worksheet{at}", name]) for at, name in enumerate(sheets)]
    styles = [record(617, "I", len(FORMATS)), *(record(47, "HH12x", 0, number) for number in FORMATS), record(618)]
    targets = [*(("worksheet", f"worksheets/{at}.bin") for at in range(len(sheets))), ("styles", "styles.bin")]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", relations([("officeDocument", "xl/workbook.bin")]))
        archive.writestr("xl/_rels/workbook.bin.rels", relations(targets))
        archive.writestr("xl/workbook.bin", b"".join([record(131), record(143), *names, record(144), record(132)]))
        archive.writestr("xl/styles.bin", b"".join([record(278), *styles, record(279)]))
        for at, rows in enumerate(sheets.values()):
            archive.writestr(f"xl/worksheets/{at}.bin", sheet(rows))
