"""Calling the commands as a user does."""

from click.testing import CliRunner

from ampcast.cli import main


def ampcast(*arguments, answers=()):
    typed = "".join(f"{answer}\n" for answer in answers)
    return CliRunner().invoke(main, [str(argument) for argument in arguments], input=typed, catch_exceptions=False)
