"""Logging that suits the journal: one line for each change of state."""

import logging
import os
from collections.abc import Mapping

log = logging.getLogger("ampcast")

_SYSLOG_PRIORITY = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


class _JournalFormatter(logging.Formatter):
    """The journal adds the time itself, and reads the priority from a prefix."""

    def format(self, record: logging.LogRecord) -> str:
        return f"<{_SYSLOG_PRIORITY[record.levelno]}>{super().format(record)}"


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    in_journal = "JOURNAL_STREAM" in os.environ
    handler.setFormatter(_JournalFormatter() if in_journal else logging.Formatter("%(asctime)s %(message)s"))
    logging.getLogger().addHandler(handler)
    log.setLevel(logging.INFO)


def log_changes(before: Mapping[str, str], now: Mapping[str, str]) -> None:
    """Both map a subject to what is wrong with it."""
    for subject, problem in now.items():
        if before.get(subject) != problem:
            log.warning("%s", problem)
    for subject in before.keys() - now.keys():
        log.info("%s: back to normal", subject)
