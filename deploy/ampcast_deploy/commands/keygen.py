"""`ampcast keygen`."""

from pathlib import Path

import click

from ampcast.path_arguments import FILE
from ampcast_deploy.control.keys import create_key


@click.command()
@click.option("--out", type=FILE, required=True, help="Writes KEY and KEY.pub.")
@click.option("--passphrase", is_flag=True, help="Ask for a passphrase that protects the key.")
def keygen(out: Path, passphrase: bool) -> None:
    """Make a key for signing models. Keep KEY on the workstation; devices get the line in KEY.pub."""
    secret = click.prompt("Passphrase", hide_input=True, confirmation_prompt=True, err=True) if passphrase else None
    public = create_key(out, secret)
    click.echo(f"Wrote {out} and {out}.pub (key {public.id}).")
    click.echo("To trust it, set this under [updates] in the device's site file, and restart the agent:\n")
    click.echo(f'trusted_keys = ["{public.line}"]')
