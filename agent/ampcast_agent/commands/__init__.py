"""One module for each subcommand."""

from pathlib import Path

import click

config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    default="site.toml",
    show_default=True,
    help="The site file.",
)
