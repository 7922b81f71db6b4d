"""One options model per analysis. Nothing here imports a numerical library, so help opens at once.

`flows/options/NAME.py` defines a subclass of `AnalysisOptions`. That alone makes NAME a command, a Python
function and a `kind` in study files; `flows/NAME.py` runs it and any `report/pages/NAME.py` draws it.
"""

import pkgutil
from functools import cache
from importlib import import_module

from cohortrank.flows.options.base import AnalysisOptions


@cache
def analyses() -> dict[str, type[AnalysisOptions]]:
    """The options model of each analysis, by name."""
    found = {}
    for module in pkgutil.iter_modules(__path__):
        for model in vars(import_module(f"{__name__}.{module.name}")).values():
            if isinstance(model, type) and issubclass(model, AnalysisOptions) and model.kind == module.name:
                found[module.name] = model
    return found
