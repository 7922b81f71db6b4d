"""A cache of downloads that holds only verified files, and asks the server each time whether they changed."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import socksio
import tenacity
from filelock import FileLock
from platformdirs import user_cache_path

from cohortrank.storage import limits
from cohortrank.storage.atomic import replacing, write_text
from cohortrank.storage.errors import InputError
from cohortrank.storage.files import file_digest
from cohortrank.storage.proxies import normalise_proxy_variables

ATTEMPTS = 5
FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0
_ABSENT_STATUSES = (404, 410)
_PASSING_STATUSES = (403, 408, 429, 500, 502, 503, 504)

Check = Callable[[Path], None]
"""Raises `Unavailable` for a download that is not what was asked for."""


class Unavailable(Exception):
    """A failure that another attempt may not meet."""

    def __init__(self, cause: str, retry_after: float = 0.0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class DownloadError(InputError):
    """Every attempt failed, and there is no cached copy."""


def cache_folder() -> Path:
    return Path(os.environ.get("COHORTRANK_CACHE") or user_cache_path("cohortrank")) / "geo"


def _wait(state: tenacity.RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "retry_after", 0.0)
    return min(LONGEST_WAIT, max(asked, FIRST_WAIT * 2.0 ** (state.attempt_number - 1)))


class Downloads:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        self.notes: list[str] = []

    def fetch(self, url: str, name: str, check: Check) -> Path | None:
        """The cached copy of the URL, brought up to date; None if the server has no such file."""
        folder = cache_folder() / hashlib.sha256(url.encode()).hexdigest()[:16]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "lock"):
                return self._fetch(url, folder / name, check)
        except OSError as error:
            raise InputError(
                f"The download cache {folder} cannot be used ({error.strerror}). "
                "Point COHORTRANK_CACHE elsewhere."
            ) from error

    def _fetch(self, url: str, path: Path, check: Check) -> Path | None:
        record = _valid_record(path)
        attempts = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unavailable),
            # With an earlier answer at hand, an outage should not hold up the run.
            stop=tenacity.stop_after_attempt(2 if record else ATTEMPTS),
            wait=_wait,
            reraise=True,
        )
        try:
            previous, record = record, attempts(self._download, url, path, check, record)
            if not previous and not record["sha256"]:  # GEO's 404s can be intermittent.
                record = attempts(self._download, url, path, check, previous)
            write_text(path.with_name("record.json"), json.dumps(record))
        except Unavailable as error:
            if not record:
                raise DownloadError(
                    f"{url} could not be downloaded in {ATTEMPTS} attempts: {error}. "
                    "Try again later, or fetch it in a browser and give the file instead."
                ) from None
            if record["sha256"]:
                self.notes.append(f"Used the cached {path.name} without checking for a newer one: {error}.")
        return path if record["sha256"] else None

    def _download(self, url: str, path: Path, check: Check, record: dict[str, str]) -> dict[str, str]:
        validators = {"If-None-Match": record.get("etag"), "If-Modified-Since": record.get("modified")}
        try:
            with self._client.stream(
                "GET", url, headers={k: v for k, v in validators.items() if v}
            ) as response:
                status = response.status_code
                if status == 304 and record:
                    return record
                if status in _ABSENT_STATUSES and not record.get("sha256"):
                    return {"url": url, "sha256": ""}
                if status in (*_ABSENT_STATUSES, *_PASSING_STATUSES):
                    delay = response.headers.get("Retry-After", "")
                    cause = (
                        "too many requests (HTTP 429)"
                        if status == 429
                        else f"the server answered HTTP {status}"
                    )
                    raise Unavailable(cause, float(delay) if re.fullmatch("[0-9]+", delay) else 0.0)
                if status != 200:
                    raise InputError(f"{url}: the server answered HTTP {status}. Check the GEO base URL.")
                with replacing(path) as draft:
                    _save(response, draft)
                    check(draft)
        except (httpx.RequestError, socksio.SOCKSError) as error:
            raise Unavailable(f"the connection failed ({error or type(error).__name__})") from error
        etag, modified = (response.headers.get(header, "") for header in ("ETag", "Last-Modified"))
        return {"url": url, "sha256": file_digest(path), "etag": etag, "modified": modified}


@contextmanager
def open_downloads(login: tuple[str, str] | None) -> Iterator[Downloads]:
    """`login` travels in a header, so that no URL that is shown or recorded holds it."""
    try:
        with normalise_proxy_variables():
            client = httpx.Client(
                auth=login,
                headers={"User-Agent": "cohortrank", "Accept-Encoding": "identity"},
                timeout=httpx.Timeout(120, connect=15),
                follow_redirects=True,
            )
    except httpx.InvalidURL:  # Its text can quote a password.
        raise InputError(
            "One of HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY holds an invalid address. Correct it."
        ) from None
    with client:
        yield Downloads(client)


def _save(response: httpx.Response, path: Path) -> None:
    promised = response.headers.get("Content-Length", "")
    limits.check_bytes(response.url, int(promised) if promised.isdecimal() else 0, limits.FILE_BYTES)
    with path.open("wb") as file:
        # Raw, so that a gzip file stays packed whatever the server calls its encoding.
        for part in response.iter_raw():
            file.write(part)
            limits.check_bytes(response.url, file.tell(), limits.FILE_BYTES)


def _valid_record(path: Path) -> dict[str, str]:
    """What is known of the last download, unless the file has been damaged since."""
    try:
        record = dict(json.loads(path.with_name("record.json").read_bytes()))
        return record if not record["sha256"] or record["sha256"] == file_digest(path) else {}
    except OSError, ValueError, KeyError, TypeError:
        return {}
