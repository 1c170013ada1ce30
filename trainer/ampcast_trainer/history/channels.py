"""Every layout brought to one form: channels of values, each under a header, on strands of wall-clock times."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ampcast.errors import AmpcastError
from ampcast.grid import DAY_S, HOUR_S
from ampcast.series import Flags, Floats, Ints
from ampcast_trainer.history.cells import Labels, fill_down
from ampcast_trainer.history.flags import flagged
from ampcast_trainer.history.headers import is_summary
from ampcast_trainer.history.meaning import Header, Meaning, meaning_of, meanings_of
from ampcast_trainer.history.sheets import MAX_COLUMNS
from ampcast_trainer.history.table import Numbers, Table
from ampcast_trainer.history.vocabulary import NOT_NAME_WORDS, PHASE_WORDS, PLACES, QUALITY, UNIT_WORDS, words_of
from ampcast_trainer.history.wall import NONE, RowTimes


@dataclass(eq=False)
class Source:
    """A file or a sheet. `uses` collects what became of each column, by header.

    With `lists_feeders`, a column headed as the feeder tells its series apart, so each is one whatever its name.
    """

    path: Path
    sheet_name: str
    place: str
    titles: Sequence[str]
    weather_only: bool
    layout: str = ""
    times: str = ""
    rows: int = 0
    is_clean: bool = False
    lists_feeders: bool = False
    uses: dict[str, tuple[str, str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Strand:
    """Times as the clock showed them, in the file's order, with the row that each came from.

    `days` is kept where the clock is a period's number within its day, which may pass the 24th hour.
    """

    source: Source
    wall_s: Ints
    offsets_s: Ints | None
    rows: Ints
    marks_end: bool
    days: Ints | None


@dataclass(frozen=True, eq=False)
class Channel:
    """One column, or one tag. `voided` marks where a word or a flag stands for the value, unlike an empty cell."""

    strand: Strand
    header: Header
    values: Floats
    voided: Flags
    words: Mapping[str, int]
    meaning: Meaning = field(default_factory=Meaning)

    @property
    def name(self) -> str:
        return " ".join(self.header)

    @property
    def source(self) -> Source:
        return self.strand.source

    def record(self, role: str, unit: str = "") -> None:
        self.source.uses[self.name] = (role, unit)


def rows_with_values(table: Table) -> Flags:
    found = np.zeros(table.rows, bool)
    for numbers in table.numbers.values():
        found |= ~np.isnan(numbers.values)
    return found


def split_channels(table: Table, times: RowTimes, source: Source, notes: list[str]) -> Iterator[Channel]:
    """One channel for each column of numbers and each combination of labels."""
    across = len(table.layout.across) or 1
    texts = {c: each.words for c, each in table.numbers.items() if c not in table.layout.across and _is_text(each)}
    columns = [column for column in table.numbers if column not in table.layout.across]
    meanings = dict(zip(columns, meanings_of([table.layout.headers[column] for column in columns]), strict=True))
    meanings |= {
        c: Meaning("quality") for c in columns if c in texts and QUALITY.intersection(words_of(table.header(c)))
    }
    flags = {column for column in columns if meanings[column].quantity in ("quality", "outage")}
    bad = (
        flagged(table, {c: meanings[c] for c in columns if c in flags or c not in texts}, notes) if across == 1 else {}
    )
    timed = (times.days != NONE) & (times.clocks_s != NONE)
    labels = _key_labels(table, times, timed, {c: each for c, each in texts.items() if c not in flags})
    for column in (*table.panel.times, *labels, *flags, *texts):
        role = "time" if column in table.panel.times else "label" if column in labels else "ignored: no numbers"
        source.uses[table.header(column)] = ("flag" if column in flags else role, "")
    if across > 1:
        timed &= _is_logged(table, labels).repeat(across)
        labels = {column: each.take(np.arange(table.rows).repeat(across)) for column, each in labels.items()}
        kept: list[tuple[Header, Numbers, Flags | None]] = [(("value",), _melt(table), None)]
    else:
        kept = [
            (_column_header(table, column), table.numbers[column], bad.get(column))
            for column in columns
            if column not in flags and column not in texts
        ]
        if labels and sum(header == ("value",) for header, _, _ in kept) == 1:
            # The labels then say what the value is, and would say the same of any other column.
            source.uses |= {
                " ".join(header): ("ignored: not the value", "") for header, _, _ in kept if header != ("value",)
            }
            kept = [each for each in kept if each[0] == ("value",)]
        if skipped := int((rows_with_values(table) & ~timed).sum()):
            notes.append(f"{table.place}: {skipped:,} rows with numbers but no time, such as totals, were left out")
    if times.period_s:
        # A form leaves room for the periods that only the longest day has.
        spare = times.clocks_s > DAY_S - HOUR_S
        timed &= ~spare | np.any([~np.isnan(numbers.values) for _, numbers, _ in kept], axis=0)
    source.layout = "log sheet" if across > 1 else "long" if labels else "wide"
    shown = _telling(table, labels, [header for header, _, _ in kept])
    source.lists_feeders = (
        len(kept) == 1
        and all(PLACES.intersection(words_of(table.header(column))) - UNIT_WORDS for column in shown)
        and bool(shown)
    )
    for cells in _groups(table, labels, timed):
        key = tuple(part for column in shown if (part := _label_part(table, column, labels[column].at(cells[0]))))
        if any(map(is_summary, key)):
            source.uses[" ".join(key)] = ("ignored: a summary", "")
            continue
        offsets_s = None if times.offsets_s is None else times.offsets_s[cells]
        rows = (cells // across + table.layout.first_row + 1).astype(np.int32)
        wall_s, closes_day = _wall(times, cells)
        days = times.days[cells] if times.period_s else None
        strand = Strand(source, wall_s, offsets_s, rows, times.marks_end or closes_day, days)
        pick = slice(cells[0], cells[-1] + 1) if cells[-1] - cells[0] + 1 == len(cells) else cells
        for header, numbers, marked in kept:
            yield _channel(strand, (*key, *header), numbers, marked, pick)


def _channel(strand: Strand, header: Header, numbers: Numbers, marked: Flags | None, pick: "Ints | slice") -> Channel:
    values, codes = numbers.values[pick], numbers.words.codes[pick]
    voided = codes > 0
    words = Counter(
        {
            numbers.words.texts[code]: int(n)
            for code, n in zip(*np.unique(codes[voided], return_counts=True), strict=True)
        }
    )
    if marked is not None and (hit := marked[pick] & ~np.isnan(values)).any():
        words["flagged"] = int(hit.sum())
        values, voided = np.where(hit, np.nan, values), voided | hit
    return Channel(strand, header, values, voided, words)


def _is_text(numbers: Numbers) -> bool:
    """A column of words alone. One that says "Bad" for months and then has readings is not."""
    return len(numbers.words.texts) > 1 and bool(np.isnan(numbers.values).all())


def _column_header(table: Table, column: int) -> Header:
    header = table.layout.headers[column]
    unit = table.numbers[column].unit
    if not header and sum(not _is_text(each) for each in table.numbers.values()) > 1:
        header = (table.header(column),)
    header = () if " ".join(header).lower() in ("value", "values", "val") else header
    return (*header, f"({unit})") if unit else header or ("value",)


def _label_part(table: Table, column: int, text: str) -> str:
    words = set(words_of(table.header(column)))
    if words & UNIT_WORDS and text.isdigit() and column in table.labels and len(table.labels[column].texts) < 3:
        return ""
    if text and words & UNIT_WORDS and len(text) < 3:
        return f"({text})"
    return f"phase {text}" if text and words & PHASE_WORDS and len(text) < 3 else text


def _key_labels(table: Table, times: RowTimes, timed: Flags, texts: Mapping[int, Labels]) -> dict[int, Labels]:
    """The columns that tell one series from another: those headed so, and those without which times repeat."""
    labels = {column: _filled(table, column, each) for column, each in table.labels.items()}
    for column, each in texts.items():
        if NOT_NAME_WORDS.intersection(words_of(table.header(column))) or len(each.texts) > MAX_COLUMNS:
            continue
        filled = _filled(table, column, each)
        if table.layout.across:
            labels[column] = filled
            continue
        key = _key(labels, len(timed))[timed].astype(np.int64)
        finer = key * len(each.texts) + filled.codes[timed]
        stamps = (times.days[timed].astype(np.int64) * 2 * DAY_S + times.clocks_s[timed]) << 28
        parts_series = _distinct(stamps + finer) > 1.2 * _distinct(stamps + key)
        describes = any(meaning_of(text).quantity not in ("unknown", "other", "quality") for text in each.texts[1:50])
        if parts_series or (describes and labels and _distinct(finer) == _distinct(key)):
            labels[column] = filled
    return dict(sorted(labels.items()))


def _distinct(numbers: Ints) -> int:
    return int(np.count_nonzero(np.diff(np.sort(numbers)))) + 1


def _filled(table: Table, column: int, labels: Labels) -> Labels:
    """A name written once for a run of rows belongs to them all. An empty unit is just empty."""
    named = labels.codes > 0
    if named.mean() > 2 / 3 or UNIT_WORDS.intersection(words_of(table.header(column))):
        return labels
    return Labels(fill_down(labels.codes, named), labels.texts)


def _is_logged(table: Table, labels: Mapping[int, Labels]) -> Flags:
    """The rows of a log sheet that have a label or a time of their own. Others are totals or repeated headers."""
    own = np.zeros(table.rows, bool)
    for column in labels:
        written = table.labels[column] if column in table.labels else table.numbers[column].words
        own |= ~written.among(("", table.header(column)))
    for cells in table.times.values():
        own |= np.any([piece.codes > 0 for piece in cells.pieces], axis=0)
        own |= cells.numbers is not None and ~np.isnan(cells.numbers)
    return own if labels or table.panel.times else np.ones(table.rows, bool)


def _telling(table: Table, labels: Mapping[int, Labels], headers: Sequence[Header]) -> list[int]:
    """A label that is the same on every row, such as the substation, is left out where others name the feeders."""
    names = {
        column: [meaning_of(_label_part(table, column, text)) for text in each.texts[1:4]]
        for column, each in labels.items()
    }
    varied = [column for column in labels if len(names[column]) > 1]
    is_named = any(meaning.stem for column in varied for meaning in names[column])
    is_named |= sum(bool(meaning.stem and meaning.may_be_load) for meaning in meanings_of(headers)) > 1
    return [
        c for c in labels if c in varied or not is_named or any(meaning.unit or meaning.phase for meaning in names[c])
    ]


def _key(labels: Mapping[int, Labels], size: int) -> Ints:
    key: Ints = np.zeros(size, np.uint8)
    for each in labels.values():
        combinations = (int(key.max()) + 1) * len(each.texts)
        key = key.astype(np.min_scalar_type(combinations)) * len(each.texts) + each.codes
        if combinations > 1 << 16:
            key = np.unique(key, return_inverse=True)[1]
    return key


def _groups(table: Table, labels: Mapping[int, Labels], timed: Flags) -> Iterator[Ints]:
    if not labels:
        yield from [np.flatnonzero(timed)] if timed.any() else []
        return
    key = _key(labels, len(timed))
    present = np.zeros(int(key.max()) + 1, bool)
    present[key[timed]] = True
    if np.count_nonzero(present) > MAX_COLUMNS:
        raise AmpcastError(
            f"{table.place}: the columns {', '.join(map(table.header, labels))} name {np.count_nonzero(present):,} "
            f"series, and the limit is {MAX_COLUMNS:,}; export only this site's feeders"
        )
    if len(present) < 256:
        # A scan for each series needs no index of every row, which would be the largest array of all.
        yield from (np.flatnonzero((key == code) & timed) for code in np.flatnonzero(present).tolist())
        return
    order = np.argsort(key, kind="stable")
    for cells in np.split(order, np.cumsum(np.bincount(key))[:-1]):
        if len(cells := cells[timed[cells]]):
            yield cells


def _wall(times: RowTimes, cells: Ints) -> tuple[Ints, bool]:
    """Wall-clock seconds, and whether each day closes with 00:00 under its own date, which then means 24:00.

    A log that runs past midnight under one date, as a shift's does, goes on into the next day.
    """
    days, clocks_s = times.days[cells].astype(np.int64), times.clocks_s[cells]
    wall_s = days * DAY_S + clocks_s
    same_day = np.diff(days, prepend=NONE) == 0
    wraps = same_day & (np.diff(clocks_s, prepend=0) < -12 * HOUR_S)
    if not wraps.any():
        return wall_s, False
    count = np.cumsum(wraps)
    unwrapped = wall_s + DAY_S * (count - fill_down(count, ~same_day))
    before, after = (np.count_nonzero(np.diff(each) < -HOUR_S) for each in (wall_s, unwrapped))
    if after > before / 5:
        return wall_s, False
    last_of_day = ~np.append(same_day[1:], False)
    return unwrapped, bool((clocks_s[wraps] == 0).all() and last_of_day[wraps].all())


def _melt(table: Table) -> Numbers:
    columns = [table.numbers[column] for column in table.layout.across]
    code_of = {text: code for code, text in enumerate(dict.fromkeys(t for each in columns for t in each.words.texts))}
    codes = [np.array([code_of[text] for text in each.words.texts], np.int32)[each.words.codes] for each in columns]
    values = np.stack([each.values for each in columns], axis=1).ravel()
    return Numbers(values, Labels(np.stack(codes, axis=1).ravel(), list(code_of)))
