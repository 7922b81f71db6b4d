"""The Prefect server that a study talks to: the one configured, or else one of its own on loopback."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import httpx

from cohortrank.flows.dask_cluster import LOOPBACK
from cohortrank.storage.errors import InputError, RunError
from cohortrank.storage.proxies import normalise_proxy_variables

START_SECONDS, STOP_SECONDS = 300, 60
# Prefect reads these as it is imported, here and in the processes that this one starts.
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
UNLESS_SET = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
    "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": "30",  # as deploy/crash-automation.yaml expects
}


@dataclass(frozen=True)
class Embedded:
    """A server that may still be starting."""

    url: str
    login: str
    home: Path
    process: subprocess.Popen[bytes]
    log: IO[bytes]

    def wait(self) -> None:
        try:
            # The port is open already, so this waits until the server answers or dies.
            httpx.get(f"{self.url}/api/health", timeout=START_SECONDS, trust_env=False).raise_for_status()
        except httpx.HTTPError:
            self.process.kill()
            self.log.seek(0)
            last_words = self.log.read().decode(errors="replace").strip().splitlines()[-3:]
            raise RunError(
                f"Prefect's embedded server did not start: {' '.join(last_words)} Its database is in "
                f"{self.home}; set PREFECT_HOME to use another folder."
            ) from None

    def dismiss(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()


def configure_prefect() -> None:
    os.environ.update(UNLESS_SET | dict(os.environ) | NO_TELEMETRY)


@contextmanager
def prefect_server(with_services: bool = False) -> Iterator[Embedded | None]:
    """Start a server in the background, unless one is configured. Schedules and the UI need the services."""
    configure_prefect()
    from prefect.settings import get_current_settings

    current = get_current_settings()
    with normalise_proxy_variables():
        if current.api.url:
            _check_reachable(current.api.url)
            yield None
        else:
            with _embedded(current.home, with_services) as server:
                yield server


@contextmanager
def talking_to(server: Embedded | None) -> Iterator[None]:
    """Wait for the server, and point Prefect at it. Afterwards it stops in the background."""
    from prefect import settings

    updates: dict[str, str | int] = {}
    if server:
        server.wait()
        updates = {"PREFECT_API_URL": f"{server.url}/api", "PREFECT_API_AUTH_STRING": server.login}
        updates["PREFECT_CLIENT_MAX_RETRIES"] = 3  # If this server dies, it does not come back.
        # A site's proxy cannot reach this port, and must not be sent its password.
        direct = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")).split(",")
        if not {"*", LOOPBACK} & set(direct):
            os.environ["no_proxy"] = ",".join(filter(None, [*direct, LOOPBACK]))
    with settings.temporary_settings({getattr(settings, name): value for name, value in updates.items()}):
        try:
            yield
        except httpx.HTTPError as error:
            raise RunError(
                f"The Prefect server stopped answering ({type(error).__name__}). "
                "Run the same command again to resume."
            ) from None
        finally:
            if server:
                _flush()
                server.dismiss()


def _check_reachable(url: str) -> None:
    from prefect.client.orchestration import get_client

    try:
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)
    except httpx.HTTPError, RuntimeError:
        raise InputError(
            f"The Prefect server at {url} does not answer, or refuses "
            "this login. Check PREFECT_API_URL and PREFECT_API_AUTH_STRING; unset them for a local one."
        ) from None


def _flush() -> None:
    """Logs and task states travel in the background, and must arrive before the server goes."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    # Under a running event loop, as in a notebook, these would only return something to await.
    with ThreadPoolExecutor(1) as apart:
        for worker in (APILogWorker, EventsWorker):
            apart.submit(worker.drain_all, timeout=10).result()


@contextmanager
def _embedded(home: Path, with_services: bool) -> Iterator[Embedded]:
    # Other users of a shared machine can reach loopback too, so even there the server wants a password.
    login = os.environ.get("PREFECT_SERVER_API_AUTH_STRING") or f"cohortrank:{secrets.token_urlsafe(18)}"
    try:
        home.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Prefect cannot keep its database in {home}: {error.strerror}. Set PREFECT_HOME elsewhere."
        ) from None
    with tempfile.TemporaryFile() as log:
        with socket.create_server((LOOPBACK, 0)) as listener:
            url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
            environment = {
                "PREFECT_SERVER_API_AUTH_STRING": login,
                "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(with_services),
                "PREFECT_UI_ENABLED": str(with_services),
                "PREFECT_UI_API_URL": f"{url}/api",
                "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"),
            }
            lock, mode = home / "cohortrank-start.lock", "services" if with_services else "api"
            process = subprocess.Popen(
                [sys.executable, "-Pm", "cohortrank.flows.study.server", str(listener.fileno()), lock, mode],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | environment,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        server = Embedded(url, login, home, process, log)
        try:
            yield server
        finally:
            server.dismiss()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            process.kill()
