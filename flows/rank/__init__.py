"""`rank`: which other genes belong with a guide set?"""

from cohortrank.flows.rank.planning import plan
from cohortrank.flows.rank.running import analyse
from cohortrank.flows.rank.tabulating import files, tables

__all__ = ["analyse", "files", "plan", "tables"]
