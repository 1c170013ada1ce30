"""The options that every command on the control topics shares."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from ampcast.errors import AmpcastError
from ampcast.site.config import SiteConfig
from ampcast_deploy.control.keys import load_key
from ampcast_deploy.control.session import Session

FILE = click.Path(dir_okay=False, path_type=Path)

config_option = click.option("--config", type=FILE, required=True, help="The site file.")
KEY_HELP = "The private key, from `ampcast keygen`."


@dataclass(frozen=True)
class Access:
    """How the workstation reaches a site's broker. The site file names the device's own login, which may not push."""

    timeout_s: float = 120
    username: str | None = None
    password_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def session(self, site: SiteConfig) -> Session:
        login = {name: getattr(self, name) for name in ("username", "password_file", "cert_file", "key_file")}
        try:
            mqtt = replace(site.mqtt, **login) if any(login.values()) else site.mqtt
        except ValueError as error:
            raise AmpcastError(f"the login on the command line: {error}") from error
        return Session(mqtt, self.timeout_s)


def access_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of `Access`, and passes them on as `access`."""

    @click.option("--username", envvar="AMPCAST_USERNAME", help="The workstation's own user at the broker.")
    @click.option("--password-file", envvar="AMPCAST_PASSWORD_FILE", type=FILE, help="A file with its password.")
    @click.option("--cert-file", envvar="AMPCAST_CERT_FILE", type=FILE, help="Its client certificate.")
    @click.option("--cert-key-file", envvar="AMPCAST_CERT_KEY_FILE", type=FILE, help="That certificate's key.")
    @click.option(
        "--timeout",
        type=click.FloatRange(0.1, 7 * 86400),
        default=Access.timeout_s,
        show_default=True,
        help="Seconds without progress before giving up.",
    )
    @functools.wraps(command)
    def with_access(**options: Any) -> None:
        names = ("timeout", "username", "password_file", "cert_file", "cert_key_file")
        command(access=Access(*map(options.pop, names)), **options)

    return with_access


def open_key(path: Path) -> Ed25519PrivateKey:
    return load_key(path, lambda: str(click.prompt(f"Passphrase of {path}", hide_input=True, err=True)))
