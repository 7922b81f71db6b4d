"""Options shared by the analyses that read a survival outcome."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from cohortrank.flows.options.base import AnalysisOptions, Column, Several


class OutcomeOptions(AnalysisOptions):
    """The options that name a survival outcome."""

    time: Several[Column] = ()
    """Sample column of survival times. Repeat it if events and censored samples have separate columns."""
    event: Column | None = None
    """Sample column of the status at that time, such as 1 and 0, or dead and alive."""
    event_value: Several[str] = ()
    """The value of --event that marks an event; all others are censored. Repeat it for several.
    Default: inferred from the column's values and name."""

    @model_validator(mode="after")
    def _check_outcome(self) -> Self:
        if bool(self.time) != bool(self.event):
            raise ValueError("--time and --event go together. Give both, or neither.")
        if self.event_value and not self.event:
            raise ValueError("--event-value needs --time and --event.")
        return self


class RequiredOutcomeOptions(OutcomeOptions):
    """For an analysis that cannot run without a survival outcome."""

    time: Annotated[Several[Column], Field(min_length=1)]
    """Sample column of survival times. Repeat it if events and censored samples have separate columns."""
    event: Column
    """Sample column of the status at that time, such as 1 and 0, or dead and alive."""
