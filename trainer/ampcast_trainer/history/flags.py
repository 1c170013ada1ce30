"""Readings that the file itself disowns: quality columns, shutdown marks and sentinel values."""

from collections.abc import Mapping, Sequence

import numpy as np

from ampcast.series import Flags, Floats
from ampcast_trainer.history.meaning import Meaning
from ampcast_trainer.history.table import Numbers, Table
from ampcast_trainer.history.vocabulary import BAD_QUALITY, words_of

_SENTINELS = (
    *(
        sign * value
        for sign in (1, -1)
        for value in (999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999, 9999999)
    ),
    *(-99, -99.9, -9998, 32767, -32767, -32768, 3276.7, -3276.8, 65535, 6553.5, 2**31 - 1, -(2**31), 2**32 - 1),
)
_ABSURD = 1e12
_OPC_GOOD = 192
_YES, _NO = ("true", "yes", "y", "x"), ("false", "no", "n")


def sentinels(values: Floats, stated: Sequence[float]) -> Flags:
    """A usual marker counts only far outside the readings, since 9999 kW can be a true load."""
    found: Flags = np.isin(values, stated) | (np.abs(values) > _ABSURD)
    marked = np.isin(values, _SENTINELS)
    if marked.any():
        rest = values[~(marked | found | np.isnan(values))]
        low, high = np.quantile(rest, (0.001, 0.999)) if len(rest) else (0, 0)
        found |= marked & ((values > 2 * max(high, 0)) | (values < 2 * min(low, 0)))
    return found


def flagged(table: Table, meanings: Mapping[int, Meaning], notes: list[str]) -> dict[int, Flags]:
    """For each column of values, the rows that a quality or shutdown column marks."""
    flags = [column for column, meaning in meanings.items() if meaning.quantity in ("quality", "outage")]
    values = [column for column in meanings if column not in flags]
    found: dict[int, Flags] = {}
    for flag in flags:
        bad = _bad_rows(table.header(flag), table.numbers[flag], meanings[flag].quantity == "outage")
        if bad is None:
            notes.append(f'{table.place}: the codes in column "{table.header(flag)}" are not known, and mark nothing')
        elif bad.any():
            for column in _governed(table, flag, flags, values, meanings):
                found[column] = found.get(column, False) | bad
    return found


def _bad_rows(header: str, cells: Numbers, is_outage: bool) -> Flags | None:
    words = set(words_of(header))
    codes = cells.values
    if is_outage:
        marked: Flags = (codes == 1) | cells.words.among((*_YES, "shutdown", "outage"))
        return marked if np.isin(codes[~np.isnan(codes)], (0, 1)).all() else None
    bad = cells.words.where(lambda text: BAD_QUALITY.search(text.lower()) and text[:4].lower() != "good")
    if "questionable" in words:
        bad |= (codes == 1) | cells.words.among(_YES)
    elif "valid" in words:
        bad |= (codes == 0) | cells.words.among(_NO)
    elif (codes == _OPC_GOOD).any():
        bad |= codes < _OPC_GOOD
    elif len(np.unique(codes[~np.isnan(codes)])) > 1:
        return None
    return bad


def _governed(
    table: Table, flag: int, flags: Sequence[int], values: Sequence[int], meanings: Mapping[int, Meaning]
) -> Sequence[int]:
    """The columns that share its name; else its neighbour, where each value has a flag of its own; else all."""
    own = set(words_of(table.header(flag))) - {"quality", "qual", "status", "flag", "flags", "qc", "valid", "outage"}
    own -= {"shutdown", "validity", "questionable", "code", "data", "substation", "station", "value", "opc", "is"}
    if own and (named := [column for column in values if own <= set(words_of(table.header(column)))]):
        return named
    if meanings[flag].quantity == "outage":
        return [] if own else [column for column in values if meanings[column].may_be_load]
    if own & {"breaker", "cb", "switch", "tap", "alarm", "weather"}:
        return []
    if len(flags) > 1 and any(min(flags) < column < max(flags) for column in values):
        return [flag + 1] if flags[0] < values[0] else [column for column in values if column < flag][-1:]
    return values
