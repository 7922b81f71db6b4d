"""Goes with flows/tls_workaround.py."""

import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from distributed import Security

from cohortrank.flows import tls_workaround
from cohortrank.flows.dask_cluster import connected
from cohortrank.flows.options.dask import DaskOptions


def connect_pair(security):
    server_context = security.get_listen_args("scheduler")["ssl_context"]
    client_socket, server_socket = socket.socketpair()
    with ThreadPoolExecutor(1) as thread:
        accepting = thread.submit(server_context.wrap_socket, server_socket, server_side=True)
        client = security.get_connection_args("client")["ssl_context"].wrap_socket(client_socket)
    server = accepting.result()
    # Reading the session tickets clears the error queue too, so that happens first.
    server.send(b"x")
    assert client.recv(1) == b"x"
    return client, server


def test_a_closed_peer_does_not_break_the_threads_other_connections():
    security = Security.temporary()
    (healthy, healthy_peer), (orphan, closed_peer) = connect_pair(security), connect_pair(security)
    with healthy, healthy_peer, orphan:
        healthy.setblocking(False)
        closed_peer.close()
        with suppress(BrokenPipeError):
            orphan.recv(1)
        with pytest.raises(ssl.SSLWantReadError):
            healthy.recv(1)


def test_local_workers_load_the_workaround_before_any_task():
    name = tls_workaround.__name__
    with connected(DaskOptions(address="local", workers=1)) as workers:
        assert list(workers.client.run(lambda: name in sys.modules).values()) == [True]
