"""A fleet is a folder of site files. `NAME.toml` has its history in `NAME.csv` or the like, or in a folder `NAME`."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ampcast.errors import AmpcastError
from ampcast.site.config import SiteConfig, load_site

HISTORY_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@dataclass(frozen=True)
class Member:
    name: str
    path: Path
    site: SiteConfig


def read_fleet(folder: Path) -> tuple[list[Member], dict[str, str]]:
    """The sites, and by name what is wrong with each file that cannot be used."""
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".toml" and _is_data(path))
    if not paths:
        raise AmpcastError(f"{folder} holds no site file; put one there for each substation, named NAME.toml")
    members, faults = [], {}
    for path in paths:
        try:
            members.append(Member(path.stem, path, load_site(path)))
        except AmpcastError as error:
            faults[path.stem] = str(error)
    uses = Counter(member.site.site.id for member in members)
    for member in members:
        if uses[member.site.site.id] > 1:
            faults[member.name] = f'{member.path}: another file has the site id "{member.site.site.id}" too; change one'
    return [member for member in members if member.name not in faults], faults


def history_files(folder: Path) -> dict[str, list[Path]]:
    """By site name."""
    found: dict[str, list[Path]] = {}
    for entry in sorted(folder.iterdir()):
        name, paths = (entry.name, sorted(entry.iterdir())) if entry.is_dir() else (entry.stem, [entry])
        usable = [path for path in paths if path.suffix.lower() in HISTORY_SUFFIXES and _is_data(path)]
        found.setdefault(name, []).extend(usable)
    return found


def _is_data(path: Path) -> bool:
    """Not one of the hidden files and lock files that editors, Excel and macOS leave beside the real ones."""
    return path.is_file() and not path.name.startswith((".", "~$"))
