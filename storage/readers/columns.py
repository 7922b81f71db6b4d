"""Telling from its name whether a column is a sample, a measure of one, an annotation or a statistic."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from cohortrank.storage.annotations import plain_name
from cohortrank.storage.errors import InputError, listing, suggestion
from cohortrank.storage.readers.raw import Request

# The patterns for whole names apply to `plain_name`s. Short words that are also gene symbols or usual
# sample ids, such as GC, MAX and B, are judged in `flows/column_filter.py`, once the orientation is known.
_QUALIFIER = (
    r"(?:gene|transcript|tx|exon|exonic|cds|utr|probe|probeset|feature|peak|genomic|genome|chromosome|chrom|"
    r"chr|scaffold|ncbi|ensembl|ens|hgnc|hugo|mgi|refseq|ucsc|array|address|external|official|formerly|"
    r"effective|eff|mean|median|avg|average|max|total|merged|union|percentage|percent|pct|perc|hg19|hg38|mm10)"
)
_ANNOTATION_NAME = re.compile(
    rf"{_QUALIFIER}{{0,4}}(?:"
    r"ids?|symbols?|names?|title|type|biotype|description|accession|version|entrez(?:gene)?(?:ids?)?|locuslink|"
    r"chr|chrom|chromosome|seqnames?|seqid|contig|scaffold|strand|cytoband|tss|coordinates?|locus|"
    r"(?:start|end|stop)(?:pos|position|site)?|position|length|len|width|gc(?:content|percent|pct|fraction)|"
    r"mappability)(?:bp|kb|nt|name)?|"
    rf"{_QUALIFIER}{{1,3}}(?:gc|size|pos)|"
    r"(?:ncbi|ensembl|hgnc|hugo|mgi|omim)(?:gene)?|genes?|(?:spot|clone|tax|taxon|target|omim|locus)id|idref|"
    r"(?:n|num|numberof)(?:exons|transcripts|isoforms|probes)|(?:exon|transcript|probe|isoform)(?:count|number)|"
    r"transcriptclusterid|gweight|gorder|remarks?|notes?|comments?|"
    r"(?:tf|gene)family|alias(?:es)?|synonyms?|(?:go|kegg)(?:terms?|ids?|pathways?)|pathways?"
)
_STATISTIC_NAME = re.compile(
    r".*(?:detection|detectionp|abscall)\d*|.*(?:beadstderr|beadstdev|nbeads|narrays|arraystdev).*|"
    r".*(?:pvalue|qvalue|log2?fc|log2?fold|foldchange|basemean|lfcse|log2?ratio.*vs).*|.*pval\d*|"
    r"aveexpr|logcpm|total|grandtotal|sum|mean|average|median|stdev|variance|dispersion|"
    r"(?:t|f|wald|test)(?:stat|statistic|value)|statistic|zscore|row(?:sum|mean|var)s?"
)
_STATISTIC_WORD = re.compile(
    r"(?:^|[\W_])(?:p[\W_]?(?:val|adj)|adj[\W_]?p|qval|fdr(?![\W_]*\d+$)|lfc|fwer|bonferroni)(?:$|[\W_])"
)

# In order of preference. Each is a pattern for a prefix or suffix of a column name, or for the whole name.
_MEASURES = {
    "counts": (
        r"(?:(?:raw|read|expected|est|estimated|gene|total)_?)?counts?|"
        r"(?:(?:num|raw|total|total_gene)_?)?reads|unstranded"
    ),
    "unique counts": r"unique_(?:gene_)?(?:counts?|reads)",
    "": r"(?!)",  # no measure in the name
    "normalised counts": r"norm(?:ali[sz]ed)?_?(?:read_?)?counts?|counts?_norm(?:ali[sz]ed)?|normali[sz]ed",
    "raw": r"raw",
    "TPM": r"tpm(?:_unstranded)?",
    "abundance": r"abundance",
    "CPM": r"cpm",
    "FPKM": r"[fr]pkm(?:_unstranded)?",
    "FPKM-UQ": r"fpkm_uq(?:_unstranded)?",
    "signal": r"(?:avg_?)?signal|intensity",
    "stranded_first": r"stranded_first",
    "stranded_second": r"stranded_second",
    "log values": r"log2?_?(?:cpm|tpm|[fr]pkm|counts?)|vst|rlog",
}
_AUXILIARY_MEASURE = (
    r"(?:min|max)_signal|std_?err(?:or)?|se|sd|std_?dev|call|flags?|cov|coverage|(?:eff(?:ective)?_?)?length|"
    r"(?:fpkm_)?conf_(?:lo|hi)|(?:fpkm_)?status|isopct\w*|pme_\w+|posterior_\w+|"
    r"(?:tpm|fpkm)_(?:ci|coefficient)_\w+|scaled_estimate|median_length_normali[sz]ed|"
    r"detection(?:_?p_?(?:val|value)?)?"
)
_AUXILIARY = "auxiliary"
_MEASURE_NAMES = [*_MEASURES, _AUXILIARY]
_ANY_MEASURE = "|".join(
    f"(?P<m{index}>{pattern})".replace("_", r"[\W_]")
    for index, pattern in enumerate([*_MEASURES.values(), _AUXILIARY_MEASURE])
)
_MEASURE_FORMS = [
    re.compile(rf"(?P<sample>)(?:{_ANY_MEASURE})", re.IGNORECASE),
    re.compile(rf"(?P<sample>.+?)[\W_]+(?:{_ANY_MEASURE})[)\]]?", re.IGNORECASE),
    re.compile(rf"(?:{_ANY_MEASURE})[\W_]+(?P<sample>.+?)[)\]]?", re.IGNORECASE),
]
_UNITS = dict.fromkeys(("counts", "unique counts", "stranded_first", "stranded_second"), "counts")
_UNITS |= dict.fromkeys(("TPM", "CPM", "FPKM", "FPKM-UQ"), "abundance")
_FILE_NAME_SUFFIX = re.compile(
    r"(?:(?:^|[._-])(?:gz|bz2|xz|zst|zip|tsv|txt|csv|tab|tabular|sf|out|results|quant|genes?|isoforms|abundance|"
    r"(?:raw|read|gene|feature|htseq)?counts?|htseq|readspergene|rna_seq|augmented|star|salmon|kallisto|rsem))+$"
    r"|readspergene\.out\.tab.*",
    re.IGNORECASE,
)


def is_annotation_name(name: str) -> bool:
    return _ANNOTATION_NAME.fullmatch(plain_name(name)) is not None


def _is_statistic_name(name: str) -> bool:
    return bool(_STATISTIC_NAME.fullmatch(plain_name(name)) or _STATISTIC_WORD.search(name.lower()))


def strip_file_suffixes(name: str) -> str:
    """A file or directory name without what a quantifier adds to the sample's id; "" for `quant.sf`."""
    return _FILE_NAME_SUFFIX.sub("", name).rstrip("._-")


def _split_measure(name: str) -> tuple[str, str]:
    """The sample and the measure in a column name such as `S1_fpkm`. Either may be empty."""
    for form in _MEASURE_FORMS:
        if match := form.fullmatch(name):
            group = next(key for key, text in match.groupdict().items() if key != "sample" and text)
            return match["sample"], _MEASURE_NAMES[int(group[1:])]
    return name, ""


def join_measure_row(names: list[str], row: Sequence[str]) -> list[str] | None:
    """The column names, if `names` repeats each sample above a `row` of measures; otherwise None.

    A blank name repeats the one before it, as a merged cell of a spreadsheet does.
    """
    if len(row) != len(names) or len(set(names) - {""}) >= len(names) - 1:
        return None
    is_measure = [_MEASURE_FORMS[0].fullmatch(cell) is not None for cell in row]
    if 2 * sum(is_measure) <= len(row):
        return None
    samples = pd.Series([name or None for name in names], dtype="str").ffill().fillna("")
    return [
        f"{sample}_{cell}" if flag else cell or name
        for name, sample, cell, flag in zip(names, samples, row, is_measure, strict=True)
    ]


@dataclass
class ColumnRoles:
    """The indices of a table's columns, by role."""

    names: Sequence[str]
    annotations: list[int] = field(default_factory=list)
    values: list[int] = field(default_factory=list)
    excluded: list[int] = field(default_factory=list)
    sample_ids: dict[int, str] = field(default_factory=dict)
    """For the value columns whose name is not the sample's id."""
    measure: str = ""

    @property
    def unit(self) -> str | None:
        """`counts` or `abundance`, if the names of the value columns state it."""
        return _UNITS.get(self.measure)

    def get_sample_ids(self) -> list[str]:
        return [self.sample_ids.get(column, self.names[column]) for column in self.values]

    def build_notes(self) -> list[str]:
        """Name every column that a user might have meant as a sample."""
        doubtful = [
            column
            for column in self.annotations
            if plain_name(self.names[column]).endswith(("start", "end"))
            or (column > self.values[0] and not is_annotation_name(self.names[column]))
        ]
        lists = {
            "Left out columns that are not samples": sorted(self.excluded),
            "Read as annotations, not samples": doubtful,
        }
        notes = [
            f"{text}: {listing(self.names[column] for column in columns)}."
            for text, columns in lists.items()
            if columns
        ]
        if (
            column := next((column for column in self.values if column in self.sample_ids), None)
        ) is not None:
            notes.append(
                f"Read one column for each sample, such as {self.names[column]!r} for "
                f"{self.sample_ids[column]!r}."
                + (" Importing with `measure` chooses another." if self.excluded else "")
            )
        return notes


def classify_columns(
    origin: str, names: Sequence[str], is_text: Sequence[bool], request: Request
) -> ColumnRoles:
    """A numeric column that the sample table lists is a sample, whatever its name."""
    roles = ColumnRoles(names)
    for column, name in enumerate(names):
        if _is_statistic_name(name):
            roles.excluded.append(column)
        else:
            (roles.annotations if is_text[column] or is_annotation_name(name) else roles.values).append(
                column
            )
    parts = {column: _split_measure(names[column]) for column in roles.values}
    numeric = [column for column in range(len(names)) if not is_text[column]]
    has_measures = any(measure for _, measure in parts.values())
    listed = set[int]()
    if has_measures or len(numeric) > len(roles.values):
        listed_names = set(request.find_listed_samples([names[column] for column in numeric]))
        listed = {column for column in numeric if names[column] in listed_names}
        roles.annotations = [column for column in roles.annotations if column not in listed]
        roles.excluded = [column for column in roles.excluded if column not in listed]
        roles.values = sorted({*roles.values, *listed})
    if has_measures or request.measure:
        _select_measure(origin, roles, parts, listed, request.measure)
    return roles


def _select_measure(
    origin: str,
    roles: ColumnRoles,
    parts: dict[int, tuple[str, str]],
    listed: set[int],
    requested: str | None,
) -> None:
    """Keep one column for each sample, and take the measure out of its id."""
    # In one sample's file the measures stand alone; among many columns, CPM may be a gene.
    standalone = {measure for sample, measure in parts.values() if measure and not sample} - {_AUXILIARY}
    is_one_sample = bool(standalone) and len(standalone) >= sum(bool(sample) for sample, _ in parts.values())
    measured = {sample for sample, measure in parts.values() if measure != _AUXILIARY}
    processed = {sample for sample, measure in parts.values() if measure not in ("", "raw", _AUXILIARY)}
    by_measure: dict[str, dict[int, str]] = defaultdict(dict)
    for column, (sample, measure) in parts.items():
        if is_one_sample:
            if not sample:
                by_measure[measure][column] = sample
        # Without a sibling, `SD_1`, `liver_SE` or `RAW_1` is a sample's whole name.
        elif (
            not sample
            or (measure == _AUXILIARY and sample not in measured)
            or (measure == "raw" and sample not in processed)
        ):
            by_measure[""][column] = roles.names[column]
        else:
            by_measure[measure][column] = sample
    by_measure.pop(_AUXILIARY, None)
    if not by_measure:
        return
    measure = _choose_measure(origin, by_measure, listed, requested)
    chosen = by_measure[measure]
    chosen_samples = set(chosen.values())
    # Beside WT_1_count and WT_2_count, a column WT holds their mean.
    groups = Counter(re.sub(r"[\W_]*\d+$", "", sample) for sample in chosen_samples) if measure else Counter()
    for other, columns in by_measure.items():
        # A name that has only the other measure is a group's mean, if the real samples have both.
        if other == measure or (other and not chosen_samples.isdisjoint(columns.values())):
            continue
        unpaired = [
            column
            for column, sample in columns.items()
            if sample not in chosen_samples and groups[sample] < 2 and not _is_statistic_name(sample)
        ]
        if other and measure and not requested and not listed and unpaired:
            raise InputError(
                f"{origin}: the samples have different measures: {measure} in "
                f"{listing(roles.names[column] for column in chosen)}, and {other} in "
                f"{listing(roles.names[column] for column in unpaired)}. Export one measure for all "
                "samples, or import it with `measure` to read only those that have it."
            )
        if not (other and measure):
            chosen = chosen | {column: roles.names[column] for column in unpaired}
    kept = {column for column, sample in chosen.items() if not _is_statistic_name(sample)} | listed
    roles.excluded += [column for column in roles.values if column not in kept]
    roles.values, roles.measure = sorted(kept), measure
    path = Path(origin)
    roles.sample_ids = {
        column: chosen[column] or strip_file_suffixes(path.name) or path.absolute().parent.name
        for column in sorted(kept - listed)
        if chosen[column] != roles.names[column]
    }


def _choose_measure(
    origin: str, by_measure: dict[str, dict[int, str]], listed: set[int], requested: str | None
) -> str:
    available = [measure for measure in _MEASURES if measure in by_measure]
    if requested:
        measure = _split_measure(requested)[1] or next(
            (name for name in available if plain_name(name) == plain_name(requested)), ""
        )
        if not measure or measure not in available:
            raise InputError(
                f"{origin} has no columns of the measure {requested!r}. "
                f"{suggestion(requested, filter(None, available))} Correct `measure`, or leave it out."
            )
        return measure
    if listed_measures := [measure for measure in available if not listed.isdisjoint(by_measure[measure])]:
        return listed_measures[0]
    largest = max(len(by_measure[measure]) for measure in available)
    return next(measure for measure in available if 2 * len(by_measure[measure]) > largest)
