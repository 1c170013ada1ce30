"""`ampcast pull`."""

from datetime import datetime
from pathlib import Path

import click

from ampcast.clean_table import write_clean_table
from ampcast.login import FILE
from ampcast.site.config import load_site
from ampcast_deploy.control.options import Access, access_options, config_option
from ampcast_deploy.control.pulling import pull_history


@click.command()
@config_option
@click.option("--out", type=FILE, required=True, help="The clean table to write.")
@click.option("--from", "first_day", type=click.DateTime(["%Y-%m-%d"]), help="The first local day; by default, all.")
@access_options
def pull(config: Path, out: Path, first_day: datetime | None, access: Access) -> None:
    """Fetch the agent's load and weather, interval by interval, as the clean table."""
    site = load_site(config)
    from_s = max(int(first_day.replace(tzinfo=site.grid.zone).timestamp()), 0) if first_day else 0
    with access.session(site) as session:
        history = pull_history(session, site, access.timeout_s, from_s).history
    out.parent.mkdir(parents=True, exist_ok=True)
    write_clean_table(out, history)
    first, last = (f"{site.grid.local(time_s):%Y-%m-%d %H:%M}" for time_s in (history.start_s, history.end_s))
    click.echo(f"Wrote {out}: {history.length:,} intervals of {', '.join(history.load)}, from {first} to {last}")
