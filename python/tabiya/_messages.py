"""Notices and warnings, which go to the logger "tabiya"."""

import logging

_LOGGER = logging.getLogger("tabiya")


def printable(text: str) -> str:
    """Escapes what could drive a terminal, such as a file's name."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def log(text: str, *, is_warning: bool = True) -> None:
    _LOGGER.log(logging.WARNING if is_warning else logging.INFO, "%s", printable(text))
