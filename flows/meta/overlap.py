"""How a signature compares with the genes that a meta-analysis finds."""

import numpy as np
import xarray as xr

from cohortrank.compute.meta.combining import overlap
from cohortrank.flows.meta.planning import Plan
from cohortrank.flows.wording import counted
from cohortrank.storage.errors import InputError, listing

THRESHOLD = 0.01
"""Warnat et al. compare their signature with the genes at this p-value."""


def compare_signature(plan: Plan, result: xr.Dataset) -> list[str]:
    """Mark the signature's genes in the result, and say how far they overlap."""
    if not plan.signature:
        return []
    genes = result["gene"].to_numpy()
    wanted = {gene.casefold() for gene in plan.signature}
    listed = np.array([gene.casefold() in wanted for gene in genes])
    if not listed.any():
        raise InputError(
            f"{plan.options.signature}: none of its genes, such as {listing(plan.signature[:3])}, is among "
            f"those analysed, such as {listing(genes[:3])}. Give the signature in the same identifiers."
        )
    found = result["p"].to_numpy() <= THRESHOLD
    shared, expected, p = overlap(listed, found)
    result["in_signature"] = ("gene", listed)
    result.attrs["signature_overlap"] = {"shared": shared, "expected": expected, "p": p}
    return [
        f"The {counted(found.sum(), 'gene')} with p ≤ {THRESHOLD} hold {shared} of the signature's "
        f"{listed.sum():,}; chance would give {expected:.1f} (hypergeometric p = {p:.2g}, which "
        "assumes independent genes and a signature from other samples)."
    ]
