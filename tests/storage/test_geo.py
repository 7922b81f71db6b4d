"""GEO by accession, against a loopback server that has GEO's layout and its faults."""

import base64
import gzip
import hashlib
import os
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cohortrank.flows.importing import import_cohort, load_cohort, peek_samples
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.storage import downloads
from cohortrank.storage.errors import InputError

MATRIX = "/geo/series/GSE2nnn/GSE2193/matrix/GSE2193_series_matrix.txt.gz"
ANNOT = "/geo/platforms/GPLnnn/GPL96/annot/GPL96.annot.gz"
PLATFORM = "/geo/query/acc.cgi?targ=self&acc=GPL96&form=text&view=full"
COUNTS = (
    "/geo/download/?type=rnaseq_counts&acc=GSE2193&format=file&file=GSE2193_raw_counts_GRCh38.p13_NCBI.tsv.gz"
)
GENES = "/geo/download/?format=file&type=rnaseq_counts&file=Human.GRCh38.p13.annot.tsv.gz"
GENES_ON_FILE_HOST = "/geo/rnaseq_counts/annot/Human.GRCh38.p13.annot.tsv.gz"
FAMILY = "/geo/platforms/GPLnnn/GPL96/soft/GPL96_family.soft.gz"
CHALLENGE = b"<!DOCTYPE html><html><body>Are you a robot?</body></html>"
TABLE = b"^PLATFORM = GPL96\n!platform_table_begin\nID\tGene symbol\np1\tTP53\np2\tMYC\n!platform_table_end\n"


def matrix(rows='"p1"\t1.5\t2\t3\n"p2"\t4\t5\t6\n', platform="GPL96", end="!series_matrix_table_end\n"):
    def each(key, *cells):
        return "\t".join([key, *(f'"{cell}"' for cell in cells * (3 // len(cells)))]) + "\n"

    text = (
        '!Series_geo_accession\t"GSE2193"\n!Series_supplementary_file\t"ftp://host/GSE2193_counts.csv.gz"\n'
        + each("!Sample_geo_accession", "GSM1", "GSM2", "GSM3")
        + each("!Sample_characteristics_ch1", "age: 1", "age: 2", "age: 3")
        + each("!Sample_taxid_ch1", "9606")
        + each("!Sample_platform_id", platform)
        + "!series_matrix_table_begin\n"
        + each("ID_REF", "GSM1", "GSM2", "GSM3")
    )
    return gzip.compress((text + rows + end).encode(), mtime=0)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        faults = self.server.faults.get(self.path)
        answer = faults.pop(0) if faults else self.server.files.get(self.path, 404)
        dropped = answer == "dropped"
        status, body = (answer, b"") if isinstance(answer, int) else (200, matrix() if dropped else answer)
        etag = f'"{hashlib.sha256(body).hexdigest()}"'
        if status == 200 and self.headers["If-None-Match"] == etag:
            status, body = 304, b""
        self.server.log.append((self.path, status))
        self.server.logins.add(self.headers["Authorization"])
        self.send_response(status)
        self.send_header("ETag", etag)
        self.send_header("Content-Length", str(len(body)))
        if status == 429:
            self.send_header("Retry-After", "7")
        self.end_headers()
        self.wfile.write(body[:20] if dropped else body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def geo(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults = {MATRIX: matrix(), ANNOT: gzip.compress(TABLE)}, {}
        server.log, server.waits, server.logins = [], [], set()
        monkeypatch.setenv("COHORTRANK_GEO_URL", f"http://127.0.0.1:{server.server_port}/geo/")
        monkeypatch.setenv("COHORTRANK_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        wait = downloads._wait
        monkeypatch.setattr(downloads, "_wait", lambda state: server.waits.append(wait(state)) or 0)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_series_comes_with_its_genes_and_typed_characteristics():
    cohort = load_cohort("gse2193")
    assert (cohort.name, list(cohort.genes())) == ("GSE2193", ["TP53", "MYC"])
    assert cohort.column("age").tolist() == [1, 2, 3]
    assert cohort.values().tolist() == [[1.5, 2, 3], [4, 5, 6]]


def test_peeking_downloads_nothing(geo):
    assert peek_samples("GSE2193") is None
    assert not geo.log


def test_the_option_sets_the_base_url_too(geo):
    geo.files["/mirror" + MATRIX] = matrix('"p9"\t1.5\t2\t3\n')
    options = ImportOptions(geo_url=f"http://127.0.0.1:{geo.server_port}/mirror/geo")
    assert list(load_cohort("GSE2193", options).genes()) == ["p9"]


def test_without_an_annot_file_the_submitters_table_is_used_if_there_is_one(geo):
    geo.files = {MATRIX: matrix(), PLATFORM: TABLE}
    assert list(load_cohort("GSE2193").genes()) == ["TP53", "MYC"]
    geo.files[PLATFORM] = b"^PLATFORM = GPL96\n!Platform_data_row_count = 0\n"
    assert any("No feature is mapped" in note for note in load_cohort("GSE2193").notes)


def test_a_data_set(geo):
    text = (
        "^DATASET = GDS507\n!dataset_platform = "
        "GPL96\n!dataset_table_begin\nID_REF\tIDENTIFIER\tGSM1\np2\told\t1.5\n"
    )
    geo.files["/geo/datasets/GDSnnn/GDS507/soft/GDS507.soft.gz"] = gzip.compress(
        f"{text}!dataset_table_end\n".encode()
    )
    assert list(load_cohort("GDS507").genes()) == ["MYC"]


def test_one_of_several_platforms_must_be_chosen(geo):
    folder = MATRIX.rpartition("/")[0] + "/"
    names = {platform: f"GSE2193-{platform}_series_matrix.txt.gz" for platform in ("GPL96", "GPL97")}
    geo.files = {
        folder + name: matrix(f'"{platform}"\t1.5\t2\t3\n', platform) for platform, name in names.items()
    }
    geo.files[folder] = "".join(f'<a href="{name}">{name}</a>' for name in names.values()).encode()
    with pytest.raises(InputError, match=r"'GPL96', 'GPL97'. Choose one"):
        load_cohort("GSE2193")
    assert list(load_cohort("GSE2193-GPL97").genes()) == ["GPL97"]
    assert list(load_cohort("GSE2193", ImportOptions(platform="GPL96")).genes()) == ["GPL96"]


def test_an_unknown_accession_is_called_that_at_once(geo):
    with pytest.raises(InputError, match="no public files for GSE9"):
        load_cohort("GSE9")
    assert geo.log[0] == ("/geo/series/GSEnnn/GSE9/matrix/GSE9_series_matrix.txt.gz", 404)
    assert not geo.waits


def test_sequencing_falls_back_on_ncbi_counts_joined_by_accession(geo):
    geo.files[MATRIX] = matrix("")
    with pytest.raises(InputError, match=r"empty.*GSE2193_counts.csv.gz.*NCBI has made no counts"):
        load_cohort("GSE2193")
    geo.files[COUNTS] = gzip.compress(b"GeneID\tGSM3\tGSM1\tGSM8\n7157\t100\t200\t5\n4609\t300\t100\t5\n")
    geo.files[GENES] = gzip.compress(b"GeneID\tSymbol\n4609\tMYC\n7157\tTP53\n")
    cohort = load_cohort("GSE2193")
    assert cohort.column("age").to_dict() == {"GSM3": 3, "GSM1": 1}
    assert cohort.features[["symbol", "entrez_id"]].to_numpy().tolist() == [["TP53", "7157"], ["MYC", "4609"]]
    assert "NCBI has no counts for 1 of the samples: 'GSM2'." in cohort.notes


FAULTS = {
    "too many requests": 429,
    "HTTP 403": 403,
    "HTTP 503": 503,
    "challenge": CHALLENGE,
    "arrived cut short": matrix()[:-10],
    "cut short": matrix(end=""),
    "connection failed": "dropped",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_lasting_fault_is_named_and_never_cached_and_a_passing_one_is_overcome(geo, tmp_path, cause):
    geo.faults[MATRIX] = [FAULTS[cause]] * (downloads.ATTEMPTS + 2)
    with pytest.raises(InputError, match=cause):
        load_cohort("GSE2193")
    assert not list(tmp_path.rglob("*.gz*"))
    assert geo.waits[:4] == ([7, 7, 7, 8] if FAULTS[cause] == 429 else [1, 2, 4, 8])
    assert load_cohort("GSE2193").shape == (2, 3)


def test_a_revised_series_is_noticed_and_an_unchanged_one_is_not_fetched_again(geo, tmp_path):
    store = tmp_path / "store"
    first = import_cohort("GSE2193", store)
    geo.log.clear()
    assert import_cohort("GSE2193", store).digest == first.digest
    assert [status for _, status in geo.log] == [304, 304]
    geo.files[MATRIX] = matrix('"p1"\t9.5\t2\t3\n')
    assert import_cohort("GSE2193", store).values().tolist() == [[9.5, 2, 3]]


def test_a_damaged_cache_is_fetched_again(tmp_path):
    digest = load_cohort("GSE2193").digest
    next(tmp_path.rglob("*_series_matrix.txt.gz")).write_bytes(b"damaged")
    assert load_cohort("GSE2193").digest == digest


def test_in_an_outage_the_cache_serves_and_says_so_for_that_run_only(geo, tmp_path):
    digest = load_cohort("GSE2193").digest
    geo.faults[MATRIX] = [503, 503]
    cohort = import_cohort("GSE2193", tmp_path / "store")
    assert cohort.digest == digest
    assert "without checking for a newer one" in cohort.notes[-1]
    assert "without checking" not in str(import_cohort("GSE2193", tmp_path / "store").notes)


def test_an_intermittent_404_loses_neither_the_series_nor_its_cached_copy(geo):
    geo.faults[MATRIX] = [404]
    digest = load_cohort("GSE2193").digest
    geo.faults[MATRIX] = [404, 404]
    cohort = load_cohort("GSE2193")
    assert cohort.digest == digest and "HTTP 404" in cohort.notes[-1]
    geo.log.clear()
    load_cohort("GSE2193")
    assert geo.log[0] == (MATRIX, 304)


def test_a_forbidden_listing_does_not_block_a_named_platform(geo):
    directory = MATRIX.rpartition("/")[0] + "/"
    geo.files |= {MATRIX: 404, directory: 403, directory + "GSE2193-GPL96_series_matrix.txt.gz": matrix()}
    assert list(load_cohort("GSE2193-GPL96").genes()) == ["TP53", "MYC"]
    assert list(load_cohort("GSE2193", ImportOptions(platform="gpl96")).genes()) == ["TP53", "MYC"]
    assert not geo.waits
    with pytest.raises(InputError, match=r"HTTP 403.*Naming the platform"):
        load_cohort("GSE2193")


def test_the_family_file_annotates_a_platform_whose_page_is_a_challenge(geo):
    sample = b"^SAMPLE = GSM1\n!sample_table_begin\nID_REF\tVALUE\np1\t1\n!sample_table_end\n"
    geo.files = {MATRIX: matrix(), PLATFORM: CHALLENGE, FAMILY: gzip.compress(TABLE + sample)}
    assert list(load_cohort("GSE2193").genes()) == ["TP53", "MYC"]


def test_counts_are_imported_although_the_web_hosts_gene_table_is_a_challenge(geo, tmp_path):
    counts = b"GeneID\tGSM3\tGSM1\n7157\t100\t200\n4609\t300\t100\n"
    table = b"GeneID\tSymbol\n4609\tMYC\n7157\tTP53\n"
    geo.files = {MATRIX: matrix(""), COUNTS: gzip.compress(counts), GENES: CHALLENGE}
    (tmp_path / "genes.tsv").write_bytes(table)
    cohort = load_cohort("GSE2193", ImportOptions(features=tmp_path / "genes.tsv"))
    assert list(cohort.genes()) == ["TP53", "MYC"] and not geo.waits
    cohort = load_cohort("GSE2193")
    assert list(cohort.genes()) == ["7157", "4609"] and "named by Entrez id" in cohort.notes[-1]
    geo.files[GENES_ON_FILE_HOST] = gzip.compress(table)
    geo.log.clear()
    assert list(load_cohort("GSE2193").genes()) == ["TP53", "MYC"]
    assert GENES not in dict(geo.log)


def test_a_mirrors_password_is_sent_but_neither_shown_nor_stored(geo, tmp_path):
    options = ImportOptions(geo_url=f"http://me:hunter%402@127.0.0.1:{geo.server_port}/geo")
    import_cohort("GSE2193", tmp_path / "store", options)
    assert geo.logins == {f"Basic {base64.b64encode(b'me:hunter@2').decode()}"}
    assert not any(b"hunter" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "url",
    [
        "http://HOST/geo?token=hunter2",
        "me:hunter2@HOST/geo",
        "http://me:hunter2/x@HOST/geo",
        "http://me:12/hunter2@HOST/geo",
        "http://me:a hunter2@HOST/geo",
        "http://me:hunter2#@HOST/geo",
    ],
)
def test_a_malformed_base_url_is_refused_and_not_quoted(geo, url):
    with pytest.raises(InputError, match="base URL") as refusal:
        load_cohort("GSE2193", ImportOptions(geo_url=url.replace("HOST", f"127.0.0.1:{geo.server_port}")))
    assert "hunter2" not in str(refusal.value) and not geo.log


@pytest.mark.parametrize("entry", ["[::1]", "::1/128", "fe80::/10", "[::1]:8080"])
def test_an_ipv6_entry_in_no_proxy_is_accepted(monkeypatch, entry):
    monkeypatch.setenv("NO_PROXY", f"127.0.0.1, {entry}")
    assert load_cohort("GSE2193").shape == (2, 3)
    assert os.environ["NO_PROXY"] == f"127.0.0.1, {entry}"


class SocksHandler(socketserver.BaseRequestHandler):
    """SOCKS5 without a login, for one HTTP/1.0 exchange with a loopback port."""

    def handle(self):
        self.request.recv(16)
        self.request.sendall(b"\x05\x00")
        port = int.from_bytes(self.request.recv(64)[-2:])
        self.server.ports.add(port)
        self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
        with socket.create_connection(("127.0.0.1", port)) as origin:
            origin.sendall(self.request.recv(65536))
            self.request.sendall(origin.makefile("rb").read())


@pytest.mark.parametrize("scheme", ["socks", "socks5", "socks5h"])
def test_downloads_pass_through_a_socks_proxy(geo, monkeypatch, scheme):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SocksHandler) as proxy:
        proxy.ports = set()
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy.server_address[1]}")
        assert load_cohort("GSE2193").shape == (2, 3)
        proxy.shutdown()
    assert proxy.ports == {geo.server_port}


@pytest.mark.parametrize("proxy", ["socks4://me:hunter2@127.0.0.1:9", "http://me:hunter2/x@127.0.0.1:9"])
def test_an_unusable_proxy_is_named(monkeypatch, proxy):
    monkeypatch.setenv("ALL_PROXY", proxy)
    with pytest.raises(InputError, match="ALL_PROXY") as refusal:
        load_cohort("GSE2193")
    assert "hunter2" not in str(refusal.value)
