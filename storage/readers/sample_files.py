"""One file for each sample, as salmon, kallisto, RSEM, STAR, HTSeq, featureCounts and the GDC write them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from cohortrank.storage import limits
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.files import name_parts, open_lines
from cohortrank.storage.lines import Lines
from cohortrank.storage.matrix import Values, stack, transposed
from cohortrank.storage.readers.columns import strip_file_suffixes
from cohortrank.storage.readers.raw import Raw, Request, find_no_samples, only_ids
from cohortrank.storage.readers.tables import is_id_name, read_table

_NUMBER = r"\d+(\.\d+)?(e[-+]?\d+)?"
_STAR = re.compile(r"N_unmapped(\t\d+){3}\s*$")
_HTSEQ = re.compile(rf"[^\t]+(\t(?!{_NUMBER}\t)[^\t]*)?\t{_NUMBER}\s*$")
_MEASURE_HEADER = re.compile(r'[\t,]"?((raw|read)?_?counts?|tpm|[fr]pkm)"?([\t,]|\s*$)', re.IGNORECASE)
_GENERIC_FORMAT = "expression"
# By the first line that is not a comment. A directory's files of the first format present are read.
_FORMATS = {
    "GDC": re.compile(r"gene_id\t.*\tunstranded\t"),
    "RSEM gene": re.compile(r"gene_id\t.*\texpected_count\t"),
    "salmon": re.compile(r"Name\tLength\t.*NumReads"),
    "featureCounts": re.compile(r"Geneid\tChr\tStart\tEnd\tStrand\tLength\t"),
    "STAR": _STAR,
    "kallisto": re.compile(r"target_id\t.*est_counts"),
    "RSEM isoform": re.compile(r"transcript_id\t.*\texpected_count\t"),
    "StringTie": re.compile(r"Gene ID\t.*\tFPKM\tTPM"),
}
_TABLE_SUFFIXES = ("", ".tsv", ".txt", ".csv", ".tab", ".tabular", ".sf", ".results", ".out")
_MAX_DEPTH = 3
_MIN_ROW_COUNT = 30
"""Of a file with no quantifier's header. It keeps logs and featureCounts' summaries out."""


@dataclass(frozen=True)
class SampleFiles:
    directory: Path
    paths: tuple[Path, ...]
    format_name: str


def add_missing_header(lines: Lines) -> None:
    """Name the columns of STAR's and HTSeq's files, which have no header."""
    head = lines.peek(5)
    if head and _STAR.match(head[0]):
        lines.give_back(["gene_id\tunstranded\tstranded_first\tstranded_second\n"])
    elif len(head) == 5 and all(map(_HTSEQ.match, head)) and not is_id_name(head[0].partition("\t")[0]):
        names = ["gene_id", "gene_name"][: head[0].count("\t")]
        are_whole = all(line.rpartition("\t")[2].strip().isdecimal() for line in lines.peek(200))
        lines.give_back(["\t".join([*names, "count" if are_whole else "signal"]) + "\n"])


def _detect_format(path: Path) -> str | None:
    suffix = name_parts(path)[1]
    if suffix not in _TABLE_SUFFIXES and not re.search("count|htseq", suffix):
        return None
    try:
        with open_lines(path) as lines:
            head = [line for line in lines.peek(100, 2**16) if line.strip() and not line.startswith("#")]
    except InputError:
        if suffix in ("", ".out"):  # a binary file or a log
            return None
        raise
    if not head:
        return None
    if name := next((name for name, header in _FORMATS.items() if header.match(head[0])), None):
        return name
    body = [line.replace(",", "\t") for line in head[1:]]
    has_one_sample = _MEASURE_HEADER.search(head[0]) or all(map(_HTSEQ.match, body))
    is_table = len(body) >= _MIN_ROW_COUNT and "ambig_info" not in path.name  # a diagnostic of salmon's
    return _GENERIC_FORMAT if has_one_sample and is_table else None


def _list_files(directory: Path, depth: int = _MAX_DEPTH) -> Iterator[Path]:
    for path in sorted(directory.iterdir()):
        if path.name.startswith((".", "__")) or path.suffix == ".zarr":
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and depth > 1:
            yield from _list_files(path, depth - 1)


def find_sample_files(directory: Path, ignored: Collection[Path]) -> SampleFiles | None:
    """The quantifications under `directory`, other than `ignored`; None if it has none."""
    ignored = {path.resolve() for path in ignored}
    formats = {path: _detect_format(path) for path in _list_files(directory) if path.resolve() not in ignored}
    name = next((name for name in (*_FORMATS, _GENERIC_FORMAT) if name in formats.values()), None)
    paths = [path for path in formats if formats[path] == name]
    if name is None or (name == _GENERIC_FORMAT and len(paths) < 2):
        return None
    # salmon writes both levels with one header.
    gene_level = [path for path in paths if "genes.sf" in path.name]
    paths = gene_level if 2 * len(gene_level) >= len(paths) else paths
    others = [path for path in formats if formats[path] in _FORMATS and formats[path] != name]
    if len(others) and not {_derive_sample_id(path) for path in others} <= set(map(_derive_sample_id, paths)):
        raise InputError(
            f"{directory} has {name} files for some samples, and {formats[others[0]]} files such as "
            f"{others[0]} for others. Give a directory that holds the output of one program."
        )
    return SampleFiles(directory, tuple(paths), name)


def _derive_sample_id(path: Path) -> str:
    """The file's name without suffixes, or else that of the nearest directory that has more than those."""
    return next(filter(None, map(strip_file_suffixes, reversed(path.absolute().parts))), path.name)


def _name_samples(files: SampleFiles, request: Request) -> list[str]:
    """By the part of the paths that the sample table lists; else by the first part that is distinct."""
    relative = [path.relative_to(files.directory) for path in files.paths]
    namings = [
        [_derive_sample_id(path) for path in files.paths],
        [path.parts[0] for path in relative],
        [path.parent.name for path in relative],
        [path.name for path in relative],
        [path.name.partition(".")[0] for path in relative],
        [re.split(r"[._]", path.name)[0] for path in relative],
        [path.as_posix() for path in relative],
    ]
    distinct = [names for names in namings if len(set(names) - {""}) == len(names)]
    return max(distinct, key=lambda names: len(request.find_listed_samples(names)))


def _read_file(path: Path, request: Request) -> Raw:
    with open_lines(path) as lines:
        lines.first()
        add_missing_header(lines)
        raw = read_table(lines, request)
    if len(raw.samples) != 1:
        raise InputError(
            f"{path} holds {len(raw.samples):,} samples ({listing(raw.samples.index, 3)}), not one. "
            "Give its own path, or move it out of the directory."
        )
    return raw


def read_sample_files(files: SampleFiles, request: Request) -> Raw:
    file_request = replace(request, scratch=None, find_listed_samples=find_no_samples)
    first = _read_file(files.paths[0], file_request)
    ids = first.features.index
    limits.check_shape(files.directory, len(ids), len(files.paths))

    def read_columns() -> Iterator[Values]:
        yield first.values[:].T
        for path in files.paths[1:]:
            raw = _read_file(path, file_request)
            yield raw.values[_align_features(ids, raw.features.index, files.paths[0], path)].T

    values = transposed(stack(read_columns(), len(ids), request.scratch), request.scratch)
    # Lengths that a quantifier estimates belong to one sample.
    features = first.features.loc[:, ~first.features.columns.str.match("(?i)eff")]
    samples = only_ids(_name_samples(files, request))
    notes = [f"Read {len(samples):,} {files.format_name} files, one for each sample."]
    used = {path.relative_to(files.directory).parts[0] for path in files.paths}
    if len(used) > 1 and all((files.directory / name).is_dir() for name in used):
        unused = [path.name for path in sorted(files.directory.glob("[!.]*/")) if path.name not in used]
        notes += [f"Subdirectories that hold no such file: {listing(unused)}."] if unused else []
    return Raw(str(files.directory), values, features, samples, notes, first.stated_scale)


def _align_features(ids: pd.Index, file_ids: pd.Index, first_path: Path, path: Path) -> slice | list[int]:
    """The rows of the file at `path`, in the order of `ids`."""
    if file_ids.equals(ids):
        return slice(None)
    different = ids.symmetric_difference(file_ids)
    if len(different) or not (ids.is_unique and file_ids.is_unique):
        raise InputError(
            f"{path} and {first_path} differ in their features ({len(file_ids):,} and {len(ids):,} rows; "
            f"{listing(different, 3) or 'repeated ids in another order'}). Quantify all samples against one "
            "annotation, and check that neither file is cut short."
        )
    indices: list[int] = file_ids.get_indexer(ids).tolist()
    return indices
