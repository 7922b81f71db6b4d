"""How to reach or start a Dask cluster."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from cohortrank.flows.options.base import Count, InputFile, Options


class DaskOptions(Options):
    """A study's [cluster] table, or a TOML file of the same keys."""

    address: str | None = None
    """'threads', 'local' or a scheduler's address, such as tls://HOST:8786."""
    ca_file: InputFile | None = None
    """For TLS: the certificate of the authority that signed the cluster's."""
    certificate: InputFile | None = None
    """For TLS: this client's certificate."""
    key: InputFile | None = None
    """For TLS: its private key, unless the certificate's file holds that too."""
    manager: str | None = None
    """A Dask cluster class to start, such as dask_jobqueue.SLURMCluster, in place of an address."""
    options: Annotated[dict[str, Any], Field(repr=False)] = {}  # noqa: RUF012
    """Keyword arguments of that class."""
    workers: Count | None = None
    """Workers to start, or with `min_workers` the most. Default for 'local': one for each core."""
    min_workers: Annotated[int, Field(ge=0)] | None = None
    """Scale with the work, between this many workers and `workers`."""
    patience: Annotated[float, Field(gt=0)] | None = None
    """Seconds to wait while the cluster has no workers. Default: 120, or a day with a manager."""

    def with_workers(self, workers: int | None) -> Self:
        return self.model_copy(update={"workers": workers}) if workers else self

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.manager and self.address:
            raise ValueError("give `address` to join a cluster or `manager` to start one, not both.")
        if self.options and not self.manager:
            raise ValueError("`options` goes with `manager`.")
        if bool(self.ca_file) != bool(self.certificate) or (self.key and not self.ca_file):
            raise ValueError("TLS needs both `ca_file` and `certificate`.")
        if self.ca_file and not (self.address or "").startswith("tls://"):
            raise ValueError("certificates need an `address` that starts with tls://.")
        if self.min_workers is not None and self.min_workers > (self.workers or -1):
            raise ValueError("`min_workers` needs `workers`, the most to start, to be at least as large.")
        return self
