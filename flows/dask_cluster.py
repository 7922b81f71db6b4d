"""Finding or starting the Dask cluster that an analysis runs on."""

import logging
import os
import pkgutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dask
from dask.system import CPU_COUNT

from cohortrank.compute.pools import ClusterPool, Pool, ThreadPool
from cohortrank.flows import tls_workaround, versions
from cohortrank.flows.options.dask import DaskOptions
from cohortrank.flows.processes import interrupts_held, script_hidden
from cohortrank.flows.settings import read_settings, settled
from cohortrank.storage.errors import InputError, redact_urls, suggestion

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 10
PATIENCE_SECONDS, QUEUE_PATIENCE_SECONDS = 120, 86_400
# The HTTP ports of scheduler and workers bind every interface unless each is given an address.
# Whoever reaches a scheduler can run code as its owner, so even on loopback it asks for a throwaway key.
ON_LOOPBACK = {
    "host": LOOPBACK,
    "security": True,
    "scheduler_port": 0,
    "dashboard_address": f"{LOOPBACK}:0",
    "worker_dashboard_address": f"{LOOPBACK}:0",
    "scheduler_kwargs": {"dashboard": False},
    "threads_per_worker": 1,
    "silence_logs": logging.CRITICAL,
    "preload": [tls_workaround.__name__],
}
# By Dask's default, glibc hands every freed array back to the system, which can double a task's time.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(64 * 2**20), "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20)}
# A fan-out queues only a few short blocks for each worker, which Dask would take for too little to grow on.
ADAPTING = {"target_duration": "1ms", "interval": "1s", "wait_count": 60}


@dataclass(frozen=True)
class Workers:
    """Where tasks go: to a Dask client, or without one to threads."""

    client: Client | None = None
    threads: int = CPU_COUNT
    is_ours: bool = True
    """Whether they are this very installation on this machine."""
    patience: float = PATIENCE_SECONDS

    def pool(self) -> Pool:
        if self.client is None:
            return ThreadPool(self.threads)
        if self.is_ours:
            return ClusterPool(self.client, patience=self.patience)
        check = partial(versions.require_build, versions.build())
        return ClusterPool(self.client, check, self.patience, partial(_require_our_build, self.client))

    def warm_up(self) -> None:
        """Have workers that were just started load the code, without waiting for them."""
        if self.client is not None and self.is_ours:
            from distributed import fire_and_forget

            for worker in self.client.nthreads():
                fire_and_forget(self.client.submit(_load_code, workers=[worker], pure=False))


def _load_code() -> None:
    import_module("cohortrank.flows.cohort")


def cluster_options(given: str | Path | dict[str, Any], base: Path, place: str) -> DaskOptions:
    """From a table of settings, a TOML file of them, or just an address."""
    if not isinstance(given, dict) and str(given).endswith(".toml"):
        return settled(DaskOptions, read_settings(base / given), (base / given).parent, str(base / given))
    options = settled(DaskOptions, given if isinstance(given, dict) else {"address": given}, base, place)
    if options.address not in (None, "threads", "local") and ":" not in str(options.address):
        choices = suggestion(str(options.address), ["threads", "local", "tcp://HOST:PORT"])
        raise InputError(f"{place}: cluster cannot be {options.address!r}. {choices}")
    if options.address and redact_urls(options.address) != options.address:
        # Prefect would store it among the flow's parameters.
        raise InputError(f"{place}: the address {options.address} cannot hold credentials. Use certificates.")
    if options.manager:
        try:
            _manager(options.manager)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    return options


def list_cluster_files(setting: object, base: Path, options: DaskOptions) -> list[Path]:
    """The settings file, if `setting` names one, and the certificates."""
    is_file = isinstance(setting, str) and setting.endswith(".toml")
    return [*([base / str(setting)] if is_file else []), *options.files()]


def callers_client() -> Client | None:
    # A caller who has not imported distributed has no client, and is spared its import.
    if "distributed" in sys.modules:
        with suppress(ValueError):
            client: Client = sys.modules["distributed"].default_client()
            return client
    return None


def borrowed(client: Client, patience: float = PATIENCE_SECONDS) -> Workers:
    """A cluster that someone else installed, checked for having our version."""
    _require_our_build(client)
    return Workers(client, is_ours=False, patience=patience)


def _require_our_python(client: Client) -> list[str]:
    """The addresses of the workers checked. Sends no code: another version's bytecode can crash a process."""
    reports: Any = client.get_versions()
    processes = {f"The worker at {address}": report for address, report in reports["workers"].items()}
    for process, report in ({"The scheduler": reports["scheduler"]} | processes).items():
        python_version = ".".join(report["host"]["python"].split(".")[:2])
        if python_version != versions.PYTHON_VERSION:
            raise versions.mismatch(process, python_version, versions.PYTHON_VERSION, "Python")
    return list(reports["workers"])


def _require_our_build(client: Client) -> None:
    def installed() -> str:  # Local, so that it travels as code and runs where cohortrank is absent.
        try:
            return str(__import__("cohortrank.flows.versions", fromlist=["build"]).build())
        except ImportError:
            return "missing or older"

    workers = _require_our_python(client)
    builds = {"The scheduler": client.run_on_scheduler(installed)}
    answers = client.run(installed, workers=workers, on_error="ignore") if workers else {}
    builds |= {f"The worker at {worker}": build for worker, build in answers.items()}
    for who, build in builds.items():
        if build != versions.build():
            raise versions.mismatch(who, build, versions.build())


@contextmanager
def connected(options: DaskOptions) -> Iterator[Workers]:
    if options.address == "threads":
        yield Workers(threads=options.workers or CPU_COUNT)
        return
    from distributed import Client, LocalCluster
    from distributed.utils import silence_logging_cmgr

    with ExitStack() as running:
        # What goes wrong is raised, once; Dask would also log it from every part of the cluster.
        running.enter_context(silence_logging_cmgr(logging.CRITICAL))
        warnings.filterwarnings("ignore", "Sending large graph")
        running.enter_context(script_hidden())
        if options.address not in (None, "local"):
            yield borrowed(running.enter_context(_join(options)), options.patience or PATIENCE_SECONDS)
            return
        manager = _manager(options.manager) if options.manager else LocalCluster
        cluster = running.enter_context(_start(manager, options, running))
        client = running.enter_context(Client(cluster, set_as_default=False))
        if manager is LocalCluster:
            yield Workers(client, patience=options.patience or PATIENCE_SECONDS)
        else:
            yield borrowed(client, options.patience or QUEUE_PATIENCE_SECONDS)


def _manager(name: str) -> Any:
    from distributed.deploy.cluster import Cluster

    try:
        manager = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"The cluster manager {name!r} cannot be loaded ({error}). Install its package."
        ) from None
    if not (isinstance(manager, type) and issubclass(manager, Cluster)):
        raise InputError(
            f"{name!r} is not a Dask cluster class. Name one such as dask_jobqueue.SLURMCluster."
        )
    return manager


def _start(manager: Any, options: DaskOptions, running: ExitStack) -> Any:
    from distributed import LocalCluster

    os.environ.update(ALLOCATOR | dict(os.environ))  # Workers inherit it, and so do Slurm's jobs.
    keywords, is_local = dict(options.options), issubclass(manager, LocalCluster)
    workers = options.workers or (keywords.get("n_workers", CPU_COUNT) if is_local else None)
    if is_local:
        keywords = (
            ON_LOOPBACK
            | keywords
            | {"n_workers": workers if options.min_workers is None else options.min_workers}
        )
    try:
        if hasattr(manager, "job_cls"):
            keywords = _closed_to_others(keywords, manager.job_cls.config_name, running)
        with interrupts_held() if is_local else nullcontext():
            cluster = manager(**keywords)
    except (TypeError, ValueError, OSError, RuntimeError) as error:
        raise InputError(f"{manager.__name__} did not start: {error}. Check the cluster's options.") from None
    if options.min_workers is not None:
        cluster.adapt(minimum=options.min_workers, maximum=workers, **ADAPTING)
    elif workers and not is_local:
        cluster.scale(workers)
    return cluster


def _closed_to_others(keywords: dict[str, Any], queue: str, running: ExitStack) -> dict[str, Any]:
    """dask-jobqueue opens its scheduler and dashboards to everyone on the network, unless told otherwise."""

    def given(name: str) -> Any:
        return keywords.get(name) or dask.config.get(f"jobqueue.{queue}.{name}", None)

    shared = Path(given("shared_temp_directory") or ".").expanduser().absolute()
    return {
        "security": running.enter_context(_keys_for_jobs(shared)),
        **keywords,
        "scheduler_options": {"dashboard_address": f"{LOOPBACK}:0", **(given("scheduler_options") or {})},
        "worker_extra_args": [
            *("--dashboard-address", f"{LOOPBACK}:0"),
            *("--preload", tls_workaround.__name__, "--preload-nanny", tls_workaround.__name__),
            *(given("worker_extra_args") or []),
        ],
    }


@contextmanager
def _keys_for_jobs(shared: Path) -> Iterator[Any]:
    """dask-jobqueue would write these files itself, but leaves them behind."""
    from distributed import Security

    security = Security.temporary()
    with tempfile.TemporaryDirectory(prefix=".cohortrank-keys-", dir=shared) as folder:
        for name in ("tls_ca_file", "tls_worker_cert", "tls_worker_key"):
            Path(folder, name).write_text(getattr(security, name), encoding="ascii")
            setattr(security, name, str(Path(folder, name)))
        yield security


def _join(options: DaskOptions) -> Client:
    from distributed import Client, Security

    files = {
        "tls_ca_file": options.ca_file,
        "tls_client_cert": options.certificate,
        "tls_client_key": options.key,
    }
    try:
        given = {name: str(path) for name, path in files.items() if path}
        security = Security(require_encryption=True, **given) if given else None
        return Client(options.address, timeout=CONNECT_SECONDS, set_as_default=False, security=security)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {options.address} ({error}). "
            "Check the address and any certificates, or use 'local'."
        ) from None
