"""GEO by accession: which files make up a series or a data set, and where they lie."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from cohortrank.storage import limits
from cohortrank.storage.downloads import DownloadError, Downloads, Unavailable, open_downloads
from cohortrank.storage.errors import InputError
from cohortrank.storage.files import CutShort, open_bytes, open_lines
from cohortrank.storage.readers import soft

FILE_SITE = "https://ftp.ncbi.nlm.nih.gov/geo"
QUERY_SITE = "https://www.ncbi.nlm.nih.gov/geo"
_FOLDERS = {"GSE": "series", "GDS": "datasets", "GPL": "platforms"}
# Species and assembly of NCBI's own counts, by taxonomy id.
_ASSEMBLIES = {"9606": ("Human", "GRCh38.p13"), "10090": ("Mouse", "GRCm39")}
_CHALLENGE = "the server sent a web page instead, probably a challenge to prove that one is not a robot"


@dataclass(frozen=True)
class GeoFiles:
    expression: Path
    features: Path | None = None
    samples: Path | None = None
    """The series matrix, when the values are NCBI's counts."""


def _check_data(path: Path) -> None:
    """A whole file: not a web page, intact to its gzip trailer, and with every table closed."""
    try:
        with open_bytes(path) as stream:
            start = stream.peek(1024)[:1024].lstrip()
            if start.startswith(b"<"):
                raise Unavailable(_CHALLENGE)
            is_open = start.lower().startswith(b"!series_")
            for line in stream:
                if line.startswith(b"!") and (marker := re.match(rb"!\w+_table_(begin|end)", line)):
                    is_open = marker[1] == b"begin"
    except CutShort:
        is_open = True
    if is_open or not start:
        raise Unavailable("the file arrived cut short")


def _check_index(path: Path) -> None:
    with open_bytes(path, limits.ANNOTATION_BYTES) as stream:
        if not re.search(rb"_series_matrix|Index of", stream.read(limits.MIB)):
            raise Unavailable(_CHALLENGE)


class _Site:
    def __init__(self, downloads: Downloads, base_url: str | None) -> None:
        self._downloads = downloads
        self._files, self._queries = (FILE_SITE, QUERY_SITE) if base_url is None else (base_url, base_url)

    def _folder(self, accession: str, part: str) -> str:
        return (
            f"{self._files}/{_FOLDERS[accession[:3]]}/{accession[:3]}{accession[3:-3]}nnn/{accession}/{part}/"
        )

    def file(self, accession: str, part: str, name: str) -> Path | None:
        return self._downloads.fetch(self._folder(accession, part) + name, name, _check_data)

    def query(self, query: str, name: str) -> Path | None:
        return self._downloads.fetch(f"{self._queries}/{query}", name, _check_data)

    def platforms(self, series: str) -> list[str]:
        """Those of a series that has one matrix for each."""
        try:
            index = self._downloads.fetch(self._folder(series, "matrix"), "index.html", _check_index)
        except DownloadError as error:
            raise InputError(
                f"{error} Naming the platform, as in {series}-GPL570, needs no listing."
            ) from None
        text = index.read_text("latin-1") if index else ""
        return sorted(set(re.findall(rf"{series}-(GPL[0-9]+)_series_matrix", text)))

    def annotation(self, platform: str | None) -> Path | None:
        """NCBI's re-annotation where there is one, else the submitter's table, else None."""
        if platform is None or not re.fullmatch("GPL[0-9]+", platform):
            return None
        query = f"query/acc.cgi?targ=self&acc={platform}&form=text&view=full"
        path = self.file(platform, "annot", f"{platform}.annot.gz") or _fetch_first(
            lambda: self.query(query, f"{platform}.soft"),
            # Last, because it also holds every sample of the platform.
            lambda: self.file(platform, "soft", f"{platform}_family.soft.gz"),
        )
        if path is None:
            return None
        with open_bytes(path) as stream:
            return path if any(line.startswith(b"!platform_table_begin") for line in stream) else None

    def fetch_gene_table(self, name: str) -> Path | None:
        """For NCBI's counts, which are usable without it. The web host answers with a captcha."""
        cause = "the server has no such file."
        try:
            if path := _fetch_first(
                lambda: self._downloads.fetch(f"{self._files}/rnaseq_counts/annot/{name}", name, _check_data),
                lambda: self.query(f"download/?format=file&type=rnaseq_counts&file={name}", name),
            ):
                return path
        except DownloadError as error:
            cause = str(error)
        self._downloads.notes.append(
            f"Genes are named by Entrez id, without symbols, unless {name} is given as `features`: {cause}"
        )
        return None


def _fetch_first(*alternatives: Callable[[], Path | None]) -> Path | None:
    """The first file that is available. None only if no alternative exists."""
    errors = []
    for fetch_alternative in alternatives:
        try:
            if path := fetch_alternative():
                return path
        except DownloadError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return None


def _not_found(accession: str) -> InputError:
    return InputError(
        f"GEO has no public files for {accession}. Check the accession; the record may still be private."
    )


def _counts(site: _Site, series: str, matrix: Path, header: soft.SeriesHeader, annotate: bool) -> GeoFiles:
    problem = "NCBI has made no counts for it."
    for species, assembly in (_ASSEMBLIES[taxon] for taxon in _ASSEMBLIES if taxon in header.taxa):
        name, genes = f"{series}_raw_counts_{assembly}_NCBI.tsv.gz", f"{species}.{assembly}.annot.tsv.gz"
        try:
            counts = site.query(f"download/?type=rnaseq_counts&acc={series}&format=file&file={name}", name)
        except InputError as error:
            problem = f"NCBI's counts may not exist: {error}"
            continue
        if counts:
            return GeoFiles(counts, site.fetch_gene_table(genes) if annotate else None, matrix)
    raise InputError(f"{soft.no_values(series, header.series, matrix)} {problem}")


def _series(site: _Site, series: str, platform: str | None, annotate: bool) -> GeoFiles:
    def fetch_matrix(platform: str | None) -> Path | None:
        return site.file(
            series, "matrix", f"{'-'.join(filter(None, [series, platform]))}_series_matrix.txt.gz"
        )

    matrix = fetch_matrix(None)
    # A listing can be forbidden while its files are not, so it is read only if no platform leads to a file.
    if matrix is None and platform and re.fullmatch("GPL[0-9]+", platform.upper()):
        matrix = fetch_matrix(platform.upper())
    if matrix is None:
        platforms = site.platforms(series)
        matrix = fetch_matrix(soft.check_platform(series, platforms, platform)) if platforms else None
    if matrix is None:
        raise _not_found(series)
    with open_lines(matrix) as lines:
        header = soft.read_series_header(lines)
    platform = soft.check_platform(series, header.platforms, platform)
    if not header.has_values:
        return _counts(site, series, matrix, header, annotate)
    return GeoFiles(matrix, site.annotation(platform) if annotate else None)


def _dataset(site: _Site, dataset: str, platform: str | None, annotate: bool) -> GeoFiles:
    path = site.file(dataset, "soft", f"{dataset}.soft.gz")
    if path is None:
        raise _not_found(dataset)
    with open_lines(path) as lines:
        platforms = re.findall(r"!dataset_platform = (GPL[0-9]+)", "".join(lines.peek(200)))
    platform = soft.check_platform(dataset, platforms, platform)
    return GeoFiles(path, site.annotation(platform) if annotate else None)


def _split_login(base_url: str) -> tuple[str | None, tuple[str, str] | None]:
    """A mirror's URL without its user and password, and those. None for whatever is not given."""
    if not base_url:
        return None, None
    with suppress(httpx.InvalidURL):
        if re.fullmatch(r"https?://[^\s/?#]+(/[^\s?#@]*)?", base_url):
            url = httpx.URL(base_url)
            login = (url.username, url.password) if url.userinfo else None
            return str(url.copy_with(userinfo=b"")).rstrip("/"), login
    # It is not quoted, because a malformed URL cannot be redacted reliably.
    raise InputError(
        f"The GEO base URL (`geo_url` or COHORTRANK_GEO_URL) is not valid. Write it like {FILE_SITE}, "
        "without a query, and percent-encode any user and password."
    )


def fetch(
    accession: str, platform: str | None, base_url: str | None, annotate: bool
) -> tuple[GeoFiles, list[str]]:
    """The up-to-date local files of a GSE or GDS accession, and notes on any that could not be checked."""
    base_url, login = _split_login((base_url or os.environ.get("COHORTRANK_GEO_URL", "")).strip())
    with open_downloads(login) as downloads:
        find = _series if accession.startswith("GSE") else _dataset
        return find(_Site(downloads, base_url), accession, platform, annotate), downloads.notes
