"""Options that several commands share."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from typing import Any

lazy from distributed import Client

from simcount.errors import InputError


def named_values(given: Iterable[str], option: str) -> dict[str, str]:
    values = {}
    for text in given:
        name, equals, values[name] = text.partition("=")
        if not equals:
            raise InputError(f"{option}: write NAME=VALUE, not {text!r}.")
    return values


@contextlib.contextmanager
def cluster_client(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler: cannot reach a dask scheduler at {address!r}: {error}"
        ) from None
    # dask would log its own tracebacks of a lost scheduler, beside our one line.
    logging.disable(logging.ERROR)
    try:
        with client:
            yield client
    finally:
        logging.disable(logging.NOTSET)
