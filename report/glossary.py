"""What tables and their columns mean. A page module says so in its `TABLES`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

SHARED = {
    "feature": "The probe, or row of the expression table.",
    "gene": "The gene, where it is known.",
    "sample": "The sample's id.",
    "cohort": "The cohort, or study.",
    "set": "The gene set.",
    "classifier": "The classifier, as named under Methods.",
    "samples": "The number of samples.",
    "q": "p adjusted for the false discovery rate (Benjamini and Hochberg).",
    "*_low": "The lower end of the 95% interval.",
    "*_high": "The upper end of the 95% interval.",
}


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Mapping[str, str] = field(default_factory=dict)
    """Meanings by column name, or by a pattern such as `mean_*`; `*` stands for columns that users name."""

    def meanings(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self._meaning(name) for name in names}

    def _meaning(self, name: str) -> str:
        if meaning := self.columns.get(name) or SHARED.get(name):
            return meaning
        patterns = [*self.columns.items(), *SHARED.items()]
        return next((meaning for pattern, meaning in patterns if fnmatchcase(name, pattern)), "")
