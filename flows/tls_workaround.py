"""Workaround for python/cpython issue 148594. Importing this module applies it to the process.

A read from a closed TLS peer leaves an entry in OpenSSL's per-thread error queue, and CPython then raises
BrokenPipeError on the thread's healthy sockets. Dask serves all connections of a process on one thread.

Once every supported CPython clears the queue itself, delete this file and whatever names it.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _clear_error_queue() -> None:
    # CPython calls ERR_clear_error on this failure. ctypes cannot reach a statically linked OpenSSL.
    with suppress(ssl.SSLError):
        _CONTEXT.load_verify_locations(cadata=b"\0")


def _clear_queue_before(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call_with_clear_queue(*arguments: Any, **keywords: Any) -> Any:
        _clear_error_queue()
        return method(*arguments, **keywords)

    return call_with_clear_queue


for _name in ("do_handshake", "read", "send", "write"):
    setattr(ssl.SSLSocket, _name, _clear_queue_before(getattr(ssl.SSLSocket, _name)))
