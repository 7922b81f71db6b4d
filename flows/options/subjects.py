"""The options that say which samples come from one subject."""

from typing import Self

from pydantic import model_validator

from cohortrank.flows.options.base import AnalysisOptions, Column


class SubjectOptions(AnalysisOptions):
    patient: Column | None = None
    """Sample column that names each sample's subject. Samples of one subject never count as replicates.
    Default: a column named patient, subject, donor, mouse or the like, TCGA barcodes, or BioSample ids."""
    independent: bool = False
    """Treat every sample as a separate subject, whatever the sample table says."""

    @model_validator(mode="after")
    def _check_subject_options(self) -> Self:
        if self.patient and self.independent:
            raise ValueError("give --patient or --independent, not both.")
        return self
