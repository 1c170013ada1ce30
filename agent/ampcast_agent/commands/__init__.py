"""One module for each subcommand."""

import click

from ampcast.path_arguments import FILE

config_option = click.option(
    "--config",
    type=FILE,
    default="site.toml",
    show_default=True,
    help="The site file.",
)
