"""The agent's state as one file, and putting that onto a replacement device.

A backup is a zip of `backup.json`, the database, the models with their counter, and the audit log. It holds no secret.
Restoring adds to what the device has: its own readings and its undelivered messages stay, and the counter never falls.
"""

import os
import re
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from ampcast.durable import sync_folder, write_durably
from ampcast.errors import AmpcastError
from ampcast.grid import Grid, utc_time
from ampcast.printable import printable
from ampcast.site.config import SiteConfig
from ampcast_agent.lock import hold_state
from ampcast_agent.store.database import DATABASE_FILE, Database, copy_for_backup
from ampcast_agent.store.history import change_grid
from ampcast_agent.store.notes import load_note, save_note
from ampcast_agent.timing.timeline import Mark
from ampcast_agent.updates import audit, slots

FORMAT_VERSION = 1
LABEL = "backup.json"

_SMALL_FILES = re.compile(r"backup\.json|audit(\.1)?\.jsonl|models/(slots(\.spare)?\.json|[0-9a-f]{64}\.ampcast)")
_MOST_SMALL_BYTES = 4_000_000
_MOST_FILES = 16
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError, msgspec.DecodeError)


class Label(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int
    site: str
    made_at: datetime


class Restored(msgspec.Struct, frozen=True):
    label: Label
    intervals: int
    slots: slots.Slots


class _Versioned(msgspec.Struct):
    format_version: int


def write_backup(site: SiteConfig, out: IO[bytes], scratch: Path | None, now_s: float) -> None:
    """The agent may be running. `scratch` takes a passing copy of the database."""
    state_dir = site.agent.state_dir
    if not (state_dir / DATABASE_FILE).is_file():
        raise AmpcastError(f"{state_dir} holds no database, so there is nothing to save; run this on the device")
    label = Label(format_version=FORMAT_VERSION, site=site.site.id, made_at=utc_time(int(now_s)))
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        copy = Path(folder, DATABASE_FILE)
        copy_for_backup(state_dir, copy)
        files = {LABEL: msgspec.json.encode(label), **slots.backup_files(state_dir)}
        # A device that has lost its time may be in 1970, which a zip cannot record.
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for name, content in files.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
            archive.write(copy, DATABASE_FILE)


def is_backup(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return LABEL in archive.namelist()
    except zipfile.BadZipFile:
        return False


def restore_backup(site: SiteConfig, path: Path, now_s: float) -> Restored:
    """All is checked before anything is changed. If it is cut short, it can be run again."""
    state_dir = site.agent.state_dir
    with path.open("rb") as source, _as_owner_of(state_dir), hold_state(state_dir), _staging(state_dir) as staged:
        try:
            label = _unpack(source, staged, site.site.id)
            saved = _check(staged)
        except (*_DAMAGE, sqlite3.DatabaseError) as error:
            why = printable(str(error))
            raise AmpcastError(
                f"{path} is not a whole ampcast backup ({why}); copy it again, or use another"
            ) from error
        except AmpcastError as error:
            raise AmpcastError(f"{path}: {error}") from error
        intervals = _merge_databases(site, staged)
        present = slots.read_slots(state_dir)
        merged = merge_slots(saved, present)
        for model in set(merged.models) & set(saved.models):
            slots.write_model(state_dir, model, slots.model_path(staged, model).read_bytes())
        _merge_audit_logs(staged, state_dir)
        slots.write_slots(state_dir, merged)
        (staged / DATABASE_FILE).replace(state_dir / DATABASE_FILE)
        sync_folder(state_dir)
        detail = f"the backup of {label.made_at:%Y-%m-%d %H:%M} UTC was restored; model: {merged.active_id or 'none'}"
        audit.record(state_dir, "restore", detail, now_s)
    return Restored(label, intervals, merged)


def merge_slots(saved: slots.Slots, present: slots.Slots) -> slots.Slots:
    """The backup's models, unless it has none or this device has obeyed an order as late."""
    latest = present if present.counter >= saved.counter else saved
    keeps_own = present.active and (saved.active is None or present.counter >= max(saved.counter, 1))
    return replace(present if keeps_own else saved, counter=latest.counter, last_order=latest.last_order)


@contextmanager
def _as_owner_of(folder: Path) -> Iterator[None]:
    """What root wrote there, the agent could not open."""
    if os.geteuid() != 0 or not folder.exists():
        yield
        return
    owner, group = folder.stat(), os.getegid()
    os.setegid(owner.st_gid)
    os.seteuid(owner.st_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)


@contextmanager
def _staging(state_dir: Path) -> Iterator[Path]:
    folder = state_dir / "restoring"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def _unpack(source: IO[bytes], staged: Path, site_id: str) -> Label:
    with zipfile.ZipFile(source) as archive:
        entries = [entry for entry in archive.infolist() if entry.filename != DATABASE_FILE]
        for entry in entries:
            if entry.file_size > _MOST_SMALL_BYTES or len(entries) > _MOST_FILES or entry.flag_bits & 1:
                raise zipfile.BadZipFile("it holds more, larger or locked files")
        described = archive.read(LABEL)
        if (version := msgspec.json.decode(described, type=_Versioned).format_version) > FORMAT_VERSION:
            raise AmpcastError(f"it has format {version}, from a later ampcast; install that version first")
        label = msgspec.json.decode(described, type=Label)
        if label.site != site_id:
            raise AmpcastError(
                f'it is of site "{printable(label.site)}", and this is "{site_id}"; use this site\'s own'
            )
        for entry in entries:
            if not _SMALL_FILES.fullmatch(entry.filename):
                raise zipfile.BadZipFile(f"it holds {entry.filename[:60]}")
        present = staged.with_name(DATABASE_FILE)
        needed = 2 * (archive.getinfo(DATABASE_FILE).file_size + (present.stat().st_size if present.exists() else 0))
        if needed > shutil.disk_usage(staged).free:
            raise AmpcastError(f"restoring it needs {needed / 1e6:,.0f} MB free in {staged.parent}; make room")
        archive.extractall(staged)
    return label


def _check(staged: Path) -> slots.Slots:
    with closing(sqlite3.connect(staged / DATABASE_FILE)) as connection:
        if connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("its database fails the integrity check")
    saved = slots.read_slots(staged)
    if (intact := [model for model in saved.models if slots.is_intact(staged, model)]) == saved.models:
        return saved
    # A card that was failing when the backup was made must not cost the history too.
    return replace(saved, active=next(iter(intact), None), previous=None, probation=None)


def _merge_databases(site: SiteConfig, staged: Path) -> int:
    """Bring what this device has recorded into the backup's database, and count the intervals that it then holds."""
    cap_bytes = site.agent.buffer_mb * 1e6
    with closing(Database(site.agent.state_dir, cap_bytes)) as own:
        own_grid, own_mark = load_note(own, "grid", tuple[str, int]), load_note(own, "clock", Mark)
    with closing(Database(staged, cap_bytes)) as db:
        grid, mark = load_note(db, "grid", tuple[str, int]), load_note(db, "clock", Mark)
        if grid and own_grid and grid != own_grid:
            change_grid(db, Grid(*grid), Grid(*own_grid))
            save_note(db, "grid", own_grid)
        # The later mark tells a device that boots with no clock how late it must be at least.
        if own_mark and not (mark and mark.time_s > own_mark.time_s):
            save_note(db, "clock", own_mark)
        db.query("ATTACH ? AS own", (str(own.path),))
        for statement in (
            """INSERT INTO intervals SELECT * FROM own.intervals WHERE true ON CONFLICT DO UPDATE
               SET (mean_a, peak_a, completeness, open_share)
                 = (excluded.mean_a, excluded.peak_a, excluded.completeness, excluded.open_share)
               WHERE excluded.completeness >= completeness""",
            "REPLACE INTO weather SELECT * FROM own.weather",
            "INSERT OR IGNORE INTO forecasts SELECT * FROM own.forecasts",
            "INSERT OR IGNORE INTO notes SELECT * FROM own.notes",
            # The state of an alert is about the present.
            "REPLACE INTO notes SELECT * FROM own.notes WHERE key = 'alerts'",
            "INSERT INTO held SELECT * FROM own.held",
            "INSERT INTO outbox SELECT * FROM own.outbox",
        ):
            db.write(statement)
        if not db.commit():
            raise AmpcastError(f"nothing was restored: {db.problem}")
        intervals: int = db.query("SELECT count(DISTINCT start_s) FROM intervals")[0][0]
    for folder in (staged, site.agent.state_dir):
        if (folder / f"{DATABASE_FILE}-wal").exists():
            raise AmpcastError(f"nothing was restored: {folder / DATABASE_FILE} is open elsewhere, or the disk is full")
    return intervals


def _merge_audit_logs(staged: Path, state_dir: Path) -> None:
    paths = [path for folder in (staged, state_dir) for path in reversed(audit.log_paths(folder)) if path.exists()]
    lines = dict.fromkeys(line for path in paths for line in path.read_bytes().splitlines())
    current, older = audit.log_paths(state_dir)
    write_durably(current, b"".join(line + b"\n" for line in lines))
    older.unlink(missing_ok=True)
