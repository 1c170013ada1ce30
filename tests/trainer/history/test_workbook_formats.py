from datetime import timedelta
from functools import partial

import pytest

from tests.trainer.history.samples import MILL, TOWN, check, moments
from tests.trainer.history.workbooks import write_ods, write_xls, write_xlsb

DAYS = [moment.date() for moment in moments()[::24]]
WRITERS = {
    "log.ods": write_ods,
    "log.xls": write_xls,
    "log.xlsb": write_xlsb,
    "packed.xlsb": partial(write_xlsb, packs_whole_numbers=True),
}


def hours_down(values, first):
    rows = ([t.date(), timedelta(hours=t.hour + first), value] for t, value in zip(moments(), values, strict=True))
    return [["Date", "Time", "Amps"], *rows]


def hours_across(values, first):
    rows = ([day, *values[24 * at : 24 * at + 24]] for at, day in enumerate(DAYS))
    return [["Load (A)"], ["Date", *(timedelta(hours=hour + first) for hour in range(24))], *rows]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("rows", [hours_down, hours_across])
@pytest.mark.parametrize("first", [0, 1], ids=["from 00:00", "to 24:00"])
def test_typed_dates_and_times_on_two_sheets(folder, name, rows, first):
    WRITERS[name](folder.path / name, {"Town": rows(TOWN, first), "Mill": rows(MILL, first)})
    check(folder.read(folder.path / name), town_a=TOWN, mill_a=MILL)
