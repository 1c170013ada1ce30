"""Doing one thing for every site, so that no site's failure stops the rest."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

from ampcast.errors import AmpcastError
from ampcast_deploy.fleet.sites import Member
from ampcast_deploy.fleet.summary import Row


def for_each(members: Iterable[Member], action: Callable[[Member], Row], at_once: int) -> Iterator[Row]:
    """Each site's row, as it finishes."""

    def guarded(member: Member) -> Row:
        try:
            return action(member)
        except (AmpcastError, OSError) as error:
            return Row.failed(member.name, str(error))
        except Exception as error:  # A fault that one site's data sets off, perhaps on another machine.
            return Row.failed(member.name, f"{type(error).__name__}: {error}")

    threads = ThreadPoolExecutor(at_once)
    try:
        for done in as_completed([threads.submit(guarded, member) for member in members]):
            yield done.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
