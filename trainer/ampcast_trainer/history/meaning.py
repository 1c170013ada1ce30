"""What headers say: the quantity, its unit, the phase and whose it is."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from unicodedata import normalize

from ampcast_trainer.history import vocabulary as known
from ampcast_trainer.history.vocabulary import LOAD_QUANTITIES, Quantity, words_of

Header = tuple[str, ...]
"""One text for each header row or label column, outermost first."""

_BRACKETED_UNIT = re.compile(r"[(\[]\s*(?:in\s+)?(a|w|va|v)\s*[)\]]|\bin (A)$", re.IGNORECASE)
_FUSED_PHASE = re.compile(r"i(?P<current>[abcry]|l[123])|phs?(?P<after>[abcry123])|(?P<before>[ryb])ph|phase([123abc])")
_VOLTAGE_LEVELS = {"10", "11", "15", "20", "22", "25", "30", "33", "35", "66", "69", "110", "132"}


@dataclass(frozen=True)
class Meaning:
    """`stem` is what is left to name the feeder. `phase_is_sure` is false where only its neighbours suggest a phase."""

    quantity: Quantity = "unknown"
    unit: str = ""
    stem: str = ""
    phase: str = ""
    phase_is_sure: bool = False
    extreme: str = ""

    @property
    def may_be_load(self) -> bool:
        return self.quantity in LOAD_QUANTITIES


def meaning_of(text: str) -> Meaning:
    return meanings_of([(text,)])[0]


def meanings_of(headers: Sequence[Header]) -> list[Meaning]:
    """The headers of one table, together: `A` is amps unless a `B` stands in the same place in another."""
    split = [_split(header) for header in headers]
    rivals: dict[tuple[tuple[str, ...], ...], set[str]] = defaultdict(set)
    for words in split:
        for index, word in enumerate(words):
            rivals[words[:index], words[index + 1 :]].add(word)
    numerals = any("ii" in words for words in split)
    return [
        _meaning(header, words, [rivals[words[:i], words[i + 1 :]] for i in range(len(words))], numerals)
        for header, words in zip(headers, split, strict=True)
    ]


def _split(header: Header) -> tuple[str, ...]:
    text = normalize("NFKC", " ".join(f"({part})" if part == "V" else part for part in header)[:300].replace("º", "°"))
    return words_of(_BRACKETED_UNIT.sub(lambda unit: f" unit0{(unit[1] or unit[2]).lower()} ", text))


def _meaning(header: Header, words: Sequence[str], rivals: Sequence[set[str]], numerals: bool) -> Meaning:
    units: list[tuple[Quantity, str]] = []
    names: list[tuple[Quantity, str]] = []
    stem: list[str] = []
    phase, sure, extreme, neutral = "", False, "", False
    says_current = "a" in words[-1:] or any(word in ("i", "unit0a") or _quantity(word) == "current" for word in words)
    is_tag = not any(" " in part.strip() for part in header)
    for index, word in enumerate(words):
        before, after = words[index - 1] if index else "", words[index + 1] if index + 1 < len(words) else ""
        extreme = known.EXTREMES.get(word, extreme) if not (word == "min" and before.isdigit()) else extreme
        in_set = next((each for each in known.PHASE_SETS if each <= rivals[index]), None)
        fused = _FUSED_PHASE.fullmatch(word)
        if word.startswith("unit0"):
            units.append(known.SHORT_UNITS[word[5:]])
        elif not phase and _is_beside_phase_word(word, before, words[index + 1 :]):
            phase, sure = word, True
        elif fused or (word in ("i1", "i2", "i3", "is", "it") and {"i1", "i2", "i3"} <= rivals[index]):
            phase, sure = (fused[fused.lastindex or 0] if fused else word[1:]), True
            names += [("current", "A")] * word.startswith("i")
        elif word in ("is", "it") and {"ir", "is", "it"} <= rivals[index]:
            phase, sure = word[1:], True
            names.append(("current", "A"))
        elif word in ("n", "e", "in", "ie", "i0", "ig") and (in_set or rivals[index] & {"ia", "ir", "il1", "i1"}):
            neutral = True
        elif not phase and in_set and word in in_set and _is_phase(words, index, rivals[index], says_current):
            phase = word
        elif word == "a" and _a_is_amps(header, before, after, rivals[index], words):
            units.insert(0, ("current", "A"))
        elif word in known.UNITS and not _is_voltage_level(words, index):
            units.append(known.UNITS[word])
        elif word in known.NAMES and not (_quantity(word) == "load" and _is_name(after)):
            names.append(known.NAMES[word])
        elif word in known.TAG_LETTERS and _is_tag_letter(word, before, after, is_tag, numerals, bool(phase)):
            names.append(known.TAG_LETTERS[word])
        elif word not in known.FILLERS | known.PHASE_WORDS and word not in known.EXTREMES:
            stem.append(word)
    if stem[-1:] in (["in"], ["of"]):
        stem.pop()
    quantity, unit = _settle(words, units, names)
    if quantity in known.WEATHER_QUANTITIES:
        axis = next((word for word in words if word in known.WIND_AXES), "") if quantity == "wind speed" else ""
        unit = unit or next((known.WEATHER_UNITS[word] for word in words[1:] if word in known.WEATHER_UNITS), "")
        return Meaning(quantity, unit, "_".join(stem), axis, bool(axis), extreme)
    return Meaning("other" if neutral else quantity, unit, "_".join(stem), phase, sure, extreme)


def _quantity(word: str) -> Quantity | None:
    return known.UNITS.get(word, known.NAMES.get(word, (None, "")))[0]


def _is_name(word: str) -> bool:
    vocabulary = (known.UNITS, known.NAMES, known.FILLERS, known.EXTREMES, known.PHASES, known.PHASE_WORDS)
    return word.isalpha() and word != "in" and not any(word in each for each in vocabulary)


def _is_voltage_level(words: Sequence[str], index: int) -> bool:
    """The "11 kV" of a feeder's name, unlike that of "Feeder 11 kV", which heads its voltage."""
    earlier, number, unit, after = ("", "", *words, "")[index : index + 4]
    if unit != "kv" or not number.isdigit():
        return False
    return _is_name(after) or earlier.isdigit() or (number in _VOLTAGE_LEVELS and earlier not in known.EQUIPMENT)


def _is_place(word: str) -> bool:
    return _is_name(word) and word not in ("code", "codes", "of", "bits", "word", "text", "detail", *known.QUALITY)


def _is_beside_phase_word(word: str, before: str, rest: Sequence[str]) -> bool:
    if word in known.PHASES:
        # In "Feeder A phase B", the word belongs to the letter after it.
        is_claimed = len(rest) > 1 and rest[1] in known.PHASES - {"a"}
        return before in known.PHASE_WORDS or (bool(known.PHASE_WORDS.intersection(rest[:1])) and not is_claimed)
    return word in ("1", "2", "3") and before in known.PHASE_WORDS


def _is_phase(words: Sequence[str], index: int, rivals: set[str], says_current: bool) -> bool:
    if rivals & {"d", "l4"}:
        return False
    if not {"a", "b", "c"} <= rivals:
        return True
    others = [*words[:index], *words[index + 1 :]]
    states_quantity = any(word.startswith("unit0") or word in ("i", "a") or _quantity(word) for word in others)
    is_current = says_current and any(word in ("i", "a", "unit0a") or _quantity(word) == "current" for word in others)
    return states_quantity and is_current and (index == 0 or words[index - 1] not in known.PLACES)


def _a_is_amps(header: Header, before: str, after: str, rivals: set[str], words: Sequence[str]) -> bool:
    if "b" in rivals or {"voltage", "power factor", "reactive power"} & set(map(_quantity, words)):
        return False
    if before in known.PLACES:
        return not (after or header[-1].lower().endswith(" a"))
    return after in ("", "unit0a", *known.PHASE_WORDS, *known.FILLERS, *known.EXTREMES) or "phs" in after


def _is_tag_letter(word: str, before: str, after: str, is_tag: bool, numerals: bool, has_phase: bool) -> bool:
    if before in known.EQUIPMENT or (numerals and word in "iv"):
        return False
    ends = not after or not (_is_name(after) or after[0].isdigit())
    if word == "i":
        return (is_tag or not before or has_phase or bool(after)) and (ends or not before)
    return ends and (not before or (is_tag and word != "s"))


def _settle(
    words: Sequence[str], units: Sequence[tuple[Quantity, str]], names: Sequence[tuple[Quantity, str]]
) -> tuple[Quantity, str]:
    present = set(words)
    named = [each for each in names if each[0] != "load"]
    quantity, unit = units[-1] if units else named[-1] if named else names[0] if names else ("unknown", "")
    # "Flag Hill" is a place.
    if any(word in known.QUALITY and not _is_place(after) for word, after in pairwise([*words, ""])):
        return "quality", ""
    if "wind" in present and not units and (present & {"speed", "ms", "velocity", *known.WIND_AXES} or len(words) == 1):
        quantity = "wind speed"
    if quantity in known.WEATHER_QUANTITIES:
        if named and named[0][0] in known.WEATHER_QUANTITIES and named[0][0] != quantity:
            return "other", ""
        of_plant = present & known.EQUIPMENT or any(re.fullmatch(r"(?:tx?|tr)\d", word) for word in words)
        return ("other", "") if present & known.NOT_THE_WEATHER or of_plant else (quantity, unit)
    if quantity not in LOAD_QUANTITIES:
        return quantity, ""
    if any(each[0] == "reactive power" for each in named):
        return "reactive power", ""
    if present & known.NEVER_LOAD or ("pct" in present and not units):
        return "other", ""
    if quantity == "unknown" and present <= known.SERIAL_NUMBER and present & {"no", "nr", "record"}:
        return "other", ""
    if quantity == "unknown" and present & known.OUTAGE:
        return "outage", ""
    is_equipment = present & known.EQUIPMENT and not present & {"tap", "position", "oil", "id"}
    # "Oil Mill" is a place.
    is_place = (
        words and words[-1] not in (*known.NOT_LOAD_UNLESS_STATED, "no", "number", "level") and _is_name(words[-1])
    )
    if quantity == "unknown" and present & known.NOT_LOAD_UNLESS_STATED and not (is_equipment or is_place):
        return "other", ""
    return quantity, unit
