"""Proxy variables that curl and browsers accept and httpx does not."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from cohortrank.storage.errors import InputError

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_SCHEMES = ("http", "https", "socks5", "socks5h")
_IPV6_ENTRY = re.compile(r"\[([0-9a-f:.]+)\].*|([0-9a-f.]*:[0-9a-f:.]+)/[0-9]+", re.IGNORECASE)


def _normalise_variable(name: str, value: str) -> str:
    if name.lower() == "no_proxy":
        # httpx takes a bare IPv6 address only: no brackets, port or prefix length.
        entries = ((entry, _IPV6_ENTRY.fullmatch(entry.strip())) for entry in value.split(","))
        return ",".join(address[1] or address[2] if address else entry for entry, address in entries)
    if name.lower() in _PROXY_VARIABLES and "://" in value:
        value = re.sub(r"^socks://", "socks5://", value)
        if (scheme := value.partition("://")[0].lower()) not in _SCHEMES:
            raise InputError(f"{name} names a {scheme} proxy. Use one of {', '.join(_SCHEMES)}, or unset it.")
    return value


@contextmanager
def normalise_proxy_variables() -> Iterator[None]:
    """Within the block, the environment's proxy variables are spelled as httpx expects."""
    normalised = {name: _normalise_variable(name, value) for name, value in os.environ.items()}
    original = {name: os.environ[name] for name, value in normalised.items() if value != os.environ[name]}
    os.environ.update({name: normalised[name] for name in original})
    try:
        yield
    finally:
        os.environ.update(original)
