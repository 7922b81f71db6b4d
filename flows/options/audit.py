"""Options of `audit`."""

from cohortrank.flows.options.base import Column
from cohortrank.flows.options.subjects import SubjectOptions


class AuditOptions(SubjectOptions):
    """Check cohorts for a wrong scale, outliers, repeated samples or subjects, confounding and lost genes."""

    kind = "audit"
    cohorts_taken = "one or more"

    by: Column | None = None
    """Sample column that holds the classes, to check them against study and batch."""
    batch: Column | None = None
    """Sample column that holds the batches. Default: columns named like batch, plate, site or scan date."""
