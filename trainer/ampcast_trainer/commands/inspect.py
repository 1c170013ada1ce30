"""`ampcast inspect`."""

import re
import sys
from pathlib import Path

import click

from ampcast.clean_table import write_clean_table
from ampcast.errors import AmpcastError
from ampcast.grid import STEPS_MINUTES, Grid
from ampcast.site.config import load_site
from ampcast_trainer.history.options import ReadFlags, history_options
from ampcast_trainer.history.reader import read_history
from ampcast_trainer.history.summary import summary_lines

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("files", nargs=-1, required=True, type=_FILE)
@click.option("--timezone", metavar="TZ", help="The site's time zone, such as Africa/Nairobi.")
@click.option("--config", type=_FILE, help="The site file, which gives the zone, the step and the feeders.")
@click.option("--step", type=click.Choice(list(map(str, STEPS_MINUTES))), help="Minutes in an interval.  [default: 60]")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write the clean table here.")
@history_options
def inspect(
    files: tuple[Path, ...],
    timezone: str | None,
    config: Path | None,
    step: str | None,
    out: Path | None,
    reading: ReadFlags,
) -> None:
    """Say how history files are read, what is amiss in them, and whether they are enough to train on."""
    site = load_site(config) if config else None
    if not (timezone := timezone or (site.site.timezone if site else None)):
        raise AmpcastError("the site's time zone is missing; give --timezone, such as Africa/Nairobi, or --config")
    if out and out.exists() and any(out.samefile(path) for path in (*files, *reading.weather_paths, config) if path):
        raise AmpcastError(f"--out {out} would overwrite a file that is being read; choose another name")
    grid = Grid(timezone, int(step or (site.site.step_minutes if site else 60)) * 60)
    records = read_history(files, reading.options(grid, site))
    encoding = sys.stdout.encoding or "ascii"
    for line in summary_lines(records, ascii_only=not encoding.lower().startswith("utf")):
        # Headers are other people's text, which must not drive the terminal.
        click.echo(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", line).encode(encoding, "replace").decode(encoding))
    if out:
        # A site's feeder would be read back as amps, so any other unit is written beside its id.
        write_clean_table(out, records.history, {f: unit for f, unit in records.units.items() if site and unit != "A"})
        click.echo(f"Wrote {out}")
