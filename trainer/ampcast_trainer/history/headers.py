"""Telling a table's header rows from the titles above them."""

from collections.abc import Collection, Sequence

from ampcast_trainer.history.cells import looks_numeric
from ampcast_trainer.history.meaning import Header, meaning_of, meanings_of
from ampcast_trainer.history.stamps import parse_stamp
from ampcast_trainer.history.vocabulary import CLOCK_WORDS, DATE_WORDS, NAME_WORDS, SUMMARIES, UNIT_WORDS, words_of

Rows = Sequence[Sequence[str]]

_MOST_HEADER_ROWS = 4
_NO_UNIT = ("-", "--", "[]", "[-]", "(-)", "n/a")


def is_summary(text: str) -> bool:
    """Whether a label is that of a row of totals, peaks or the like."""
    words = set(words_of(text[:80]))
    return bool(words & SUMMARIES) and words <= SUMMARIES | {"load", "of", "the", "day", "month", "monthly", "for"}


def names_time(text: str, words: Collection[str] = DATE_WORDS | CLOCK_WORDS) -> bool:
    return 0 < len(text) < 60 and not looks_numeric(text) and any(word in words for word in words_of(text))


def find_headers(above: Rows, times: Collection[int], others: Sequence[int]) -> tuple[list[Header], list[str]]:
    """Each column's header, and the titles. `others` are the columns that hold something besides times.

    Rows are taken from the data upwards, for as long as the headers so far leave a feeder or a quantity unnamed.
    """
    width = len(above[0]) if above else max([*times, *others]) + 1
    taken: list[list[str]] = []
    index = len(above)
    while index and len(taken) < _MOST_HEADER_ROWS:
        row = above[index - 1]
        cells = [row[column] for column in others if row[column]]
        labels = [row[column] for column in times if row[column]]
        if not taken and _is_beside_the_point(cells, labels):
            index -= 1
            continue
        if not cells and not labels and not _is_complete(_stack(taken, width), others):
            index -= 1
            continue
        if taken and not _adds_to(_stack(taken, width), row, cells, labels, times, others):
            break
        taken.insert(0, _spread(row, times, _stack(taken, width)) if taken else list(row))
        index -= 1
    titles = [" ".join(filter(None, row)) for row in above[: index if taken else None] if any(row)]
    return _stack(taken, width), titles


def _is_beside_the_point(cells: Sequence[str], labels: Sequence[str]) -> bool:
    """Rows between the header and the data: empty ones, rules, ratings and summaries."""
    if all(cell in _NO_UNIT or not cell.strip("-=_") for cell in cells):
        return True
    if any(map(is_summary, labels)):
        return True
    return all(map(looks_numeric, cells)) and not any(map(names_time, labels))


def _stack(rows: Rows, width: int) -> list[Header]:
    columns = ([" ".join(row[column].split()) for row in rows] for column in range(width))
    return [tuple(dict.fromkeys(part for part in parts if part and part not in _NO_UNIT)) for parts in columns]


def _is_complete(headers: Sequence[Header], others: Sequence[int]) -> bool:
    named = [headers[column] for column in others if headers[column]]
    if len(set(named)) < len(named) or len(named) * 2 <= len(others):
        return False
    return any(meaning.stem for meaning in meanings_of(named))


def _adds_to(
    headers: Sequence[Header],
    row: Sequence[str],
    cells: Sequence[str],
    labels: Sequence[str],
    times: Collection[int],
    others: Sequence[int],
) -> bool:
    if not cells or any(cell.endswith(":") or (parse_stamp(cell) and len(cell) > 7) for cell in row if cell):
        return False
    if any(names_time(label) and len(label) < 25 for label in labels) and not any(headers[c] for c in times):
        return True
    is_full = len(cells) == len(others)
    if labels and not (is_full or any(map(names_time, labels)) or {*words_of(labels[0])} & (NAME_WORDS | UNIT_WORDS)):
        return False
    named = [headers[column] for column in others]
    if len(cells) == 1 and len(others) > 1:
        is_label = len(cells[0]) < 40 and row[others[0]] != "" and not _is_complete(headers, others)
        return len(set(named)) < len(named) or is_label
    if not _is_complete(headers, others):
        return True
    stated = [meaning.quantity not in ("unknown", "load") for meaning in meanings_of(named)]
    return not all(stated) and any(meaning_of(cell).quantity not in ("unknown", "load", "other") for cell in cells)


def _spread(row: Sequence[str], times: Collection[int], below: Sequence[Header]) -> list[str]:
    """A merged cell's text stands in its first column only. It ends where the headers under it start to repeat."""
    spread, text = [], ""
    under: set[Header] = set()
    for column, cell in enumerate(row):
        is_weather = meaning_of(" ".join(below[column])).quantity in ("temperature", "humidity", "wind speed")
        if cell or column in times or not below[column] or below[column] in under or is_weather:
            text, under = cell, set()
        under.add(below[column])
        spread.append(text)
        if column in times or not below[column]:
            text = ""
    return spread
