"""Giving channels the ids of a site's feeders, of a model's, or of the user's choice."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ampcast.clean_table import parse_header
from ampcast.errors import AmpcastError
from ampcast.site.config import SiteConfig
from ampcast_trainer.history.channels import Channel
from ampcast_trainer.history.choosing import Group, best_of, by_source, find_groups, has_readings, listed
from ampcast_trainer.history.meaning import meaning_of
from ampcast_trainer.history.options import ReadOptions, remedy


def answers_to(channel: Channel, pattern: str) -> bool:
    """By its whole header or one part of it, in any letter case. `*` stands for anything."""
    wanted = ".*".join(map(re.escape, " ".join(pattern.split()).split("*")))
    names = (channel.name, *channel.header, parse_header(channel.name)[0])
    return any(re.fullmatch(wanted, " ".join(name.split()), re.IGNORECASE) for name in names)


def match_feeders(channels: Sequence[Channel], options: ReadOptions, notes: list[str]) -> list[Group]:
    """Each feeder that will be read, with its channels."""
    site, stated = options.site if options.site and options.site.feeders else None, options.stated
    if stated.load_columns:
        groups = _chosen(channels, stated.load_columns)
    else:
        groups = find_groups(channels, notes, strict=site is None and options.feeders is None)
    groups = [group for group in groups if group.id not in stated.ignore_columns]
    if site:
        groups = _for_site(groups, channels, site, options.feeders is None, notes)
    if options.feeders is not None:
        groups = _for_model(groups, channels, list(options.feeders), bool(site or stated.load_columns), notes)
    return groups


def _for_model(
    groups: Sequence[Group], channels: Sequence[Channel], ids: Sequence[str], all_are_load: bool, notes: list[str]
) -> list[Group]:
    """The model's feeders, then any other that is clearly load, since a model serves feeders that it has not seen."""
    found = _by_id(groups, channels, ids, notes)
    others = [
        group
        for group in _unused(groups, found.values())
        if all_are_load
        or any(c.source.is_clean or c.source.lists_feeders or c.meaning.quantity != "unknown" for c in group.channels)
    ]
    if not found and not others:
        raise AmpcastError(
            f"the model's feeders are {listed(ids)}, but the files have no such column; they have "
            f"{_headers(channels)}. Map them with --load-column ID=HEADER or --config"
        )
    if missing := [feeder for feeder in ids if feeder not in found]:
        notes.append(f"the files have no column for the model's {listed(missing)}")
    if others:
        notes.append(f"the model was not trained on {listed([group.id for group in others])}")
    return [*found.values(), *others]


def _unused(groups: Sequence[Group], taken: Iterable[Group]) -> list[Group]:
    used = {(channel.source, channel.name) for group in taken for channel in group.channels}
    return [
        group
        for group in groups
        if any(map(has_readings, group.channels)) and used.isdisjoint((c.source, c.name) for c in group.channels)
    ]


def _named(channels: Sequence[Channel], patterns: Sequence[str]) -> list[Channel]:
    """What the user names is load whatever its header says. Several names in one source are phases."""
    found = []
    for own in by_source(channels).values():
        picks = []
        for pattern in patterns:
            hits = [channel for channel in own if answers_to(channel, pattern)]
            loads = [channel for channel in hits if channel.meaning.may_be_load]
            loads = loads or [replace(c, meaning=replace(c.meaning, quantity="load", unit="", phase="")) for c in hits]
            picks += [best_of(loads) or loads[:1]] if loads else []
        for number, kept in enumerate(picks):
            is_phase = len(picks) > 1 and len(kept) == 1
            phase = kept[0].meaning.phase or str(number + 1)
            found += (
                [replace(kept[0], meaning=replace(kept[0].meaning, phase=phase, phase_is_sure=True))]
                if is_phase
                else kept
            )
    return found


def _chosen(channels: Sequence[Channel], entries: Sequence[str]) -> list[Group]:
    patterns: dict[str, list[str]] = defaultdict(list)
    unnamed: list[Channel] = []
    for entry in entries:
        feeder, _, pattern = entry.partition("=")
        if not pattern or any(answers_to(channel, entry) for channel in channels):
            feeder, pattern = "", entry
        hits = [channel for channel in channels if answers_to(channel, pattern)]
        if not hits:
            raise AmpcastError(
                f'no column is headed "{pattern}"; check {remedy("load_columns")} against {_headers(channels)}'
            )
        if feeder:
            patterns[feeder.strip()].append(pattern)
        else:
            loads = [channel for channel in hits if channel.meaning.may_be_load]
            unnamed += loads or [replace(c, meaning=replace(c.meaning, quantity="load", unit="")) for c in hits]
    groups = [Group(feeder, meaning_of(feeder).stem, tuple(_named(channels, own))) for feeder, own in patterns.items()]
    return groups + find_groups(list(dict.fromkeys(unnamed)), [], strict=False)


def _by_id(
    groups: Sequence[Group], channels: Sequence[Channel], ids: Sequence[str], notes: list[str]
) -> dict[str, Group]:
    found = {}
    for feeder in ids:
        stem = meaning_of(feeder).stem
        exact = [group for group in groups if group.id == feeder] or [
            g for g in groups if g.id.casefold() == feeder.casefold()
        ]
        others = [other.casefold() for other in ids if other != feeder]
        alike = [group for group in groups if stem and group.stem == stem and group.id.casefold() not in others]
        if matches := exact or alike * (sum(meaning_of(each).stem == stem for each in ids) == 1):
            found[feeder] = replace(matches[0], id=feeder)
        elif "*" not in feeder and (own := _named(channels, [feeder])):
            found[feeder] = Group(feeder, stem, tuple(own))
    if not found and len(ids) == len(groups) == 1 and groups[0].nameless:
        notes.append(f'the only load in the files names no feeder, and is read as "{ids[0]}"')
        found[ids[0]] = replace(groups[0], id=ids[0])
    return found


def _for_site(
    groups: Sequence[Group], channels: Sequence[Channel], site: SiteConfig, needs_all: bool, notes: list[str]
) -> list[Group]:
    found = _by_id(groups, channels, [feeder.id for feeder in site.feeders if not feeder.column], notes)
    missing = []
    for feeder in site.feeders:
        if feeder.column:
            found |= _by_column(feeder.id, feeder.columns, groups, channels, needs_all)
        if feeder.id in found:
            found[feeder.id] = replace(found[feeder.id], in_site=True)
        elif not feeder.sum_of and feeder.column != ():
            missing.append(feeder.id)
    if missing and needs_all:
        raise AmpcastError(
            f"no column in the history matches the site file's feeder {listed(missing)}; the files have "
            f'{_headers(channels)}. Give each such feeder column = "HEADER", or column = [] if it has no history yet'
        )
    spare = _unused(groups, found.values())
    for channel in (channel for group in spare for channel in group.channels):
        channel.record("ignored: no feeder of the site")
    notes += [f"left out, since the site file has no feeder for them: {listed([g.id for g in spare])}"] * bool(spare)
    return [found[feeder.id] for feeder in site.feeders if feeder.id in found]


def _by_column(
    feeder: str, columns: Sequence[str], groups: Sequence[Group], channels: Sequence[Channel], needs_all: bool
) -> Mapping[str, Group]:
    """A feeder's `column` finds it in old exports, and its id in tables that were pulled from the agent."""
    own = _named(channels, columns)
    own = own or [c for group in groups if group.id.casefold() == columns[0].casefold() for c in group.channels]
    absent = [column for column in columns if not any(answers_to(channel, column) for channel in channels)]
    sources = {channel.source for channel in own}
    pulled = _named([c for c in channels if c.source not in sources and c.source.is_clean], [feeder])
    if absent and (needs_all or own) and not pulled and (len(columns) > 1 or not own):
        raise AmpcastError(
            f'feeder "{feeder}": the history has no column {listed(absent)}; correct its `column` key in the site file '
            f"to one of {_headers(channels)}"
        )
    order = list(by_source(channels))
    both = sorted((*own, *pulled), key=lambda channel: order.index(channel.source))
    return {feeder: Group(feeder, meaning_of(feeder).stem, tuple(both))} if both else {}


def _headers(channels: Sequence[Channel]) -> str:
    ordered = sorted(channels, key=lambda channel: not channel.meaning.may_be_load)
    return listed(list(dict.fromkeys(channel.name for channel in ordered))) or "no columns of numbers"
