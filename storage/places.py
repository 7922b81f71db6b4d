"""Where things are kept: a path on disk, or a key in an S3 bucket."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohortrank.storage.atomic import replacing
from cohortrank.storage.errors import InputError, RunError

if TYPE_CHECKING:
    from obstore.store import S3Store

_URL = re.compile(r"s3://([A-Za-z0-9._-]+)(?:/(.*))?")
# The client uses a source only if all of its variables are set, and otherwise asks the metadata service.
_CREDENTIAL_SOURCES = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)


def _has_credentials() -> bool:
    is_complete = any(all(map(os.environ.get, source)) for source in _CREDENTIAL_SOURCES)
    return is_complete or os.environ.get("COHORTRANK_INSTANCE_ROLE", "").lower() in ("1", "true", "yes")


def _describe_incomplete_credentials() -> str:
    return "".join(
        f" {first} and {others[0]} are ignored unless both are set."
        for first, *others in _CREDENTIAL_SOURCES
        if others and bool(os.environ.get(first)) != bool(os.environ.get(others[0]))
    )


@cache
def _bucket(name: str, _environment: tuple[tuple[str, str], ...]) -> S3Store:
    from obstore.store import S3Store

    endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
    seconds = float(os.environ.get("COHORTRANK_S3_RETRY_SECONDS", 60))
    return S3Store(
        name,
        skip_signature=not _has_credentials(),
        client_options={"allow_http": endpoint.startswith("http://"), "timeout": timedelta(minutes=5)},
        retry_config={"max_retries": 20, "retry_timeout": timedelta(seconds=seconds)},
    )


@dataclass(frozen=True)
class ObjectPath:
    """The part of `Path` that stores need. Credentials come from the environment of the process using it."""

    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    def __truediv__(self, name: str) -> ObjectPath:
        return ObjectPath(self.bucket, f"{self.key}/{name}".strip("/"))

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2] or self.bucket

    @property
    def parent(self) -> ObjectPath:
        return ObjectPath(self.bucket, self.key.rpartition("/")[0])

    def resolve(self) -> ObjectPath:
        return self

    @contextmanager
    def client(self) -> Iterator[S3Store]:
        """The bucket. Its errors are reworded, because a server's reply can quote credentials."""
        from obstore import exceptions

        settings = tuple(item for item in os.environ.items() if item[0].startswith(("AWS_", "COHORTRANK_")))
        try:
            yield _bucket(self.bucket, settings)
        except FileNotFoundError:
            raise FileNotFoundError(f"{self} does not exist") from None
        except exceptions.AlreadyExistsError, exceptions.PreconditionError:
            raise FileExistsError(f"{self} was written by another process") from None
        except exceptions.BaseError as error:
            status = re.search(r"status code: (\d{3})", str(error))
            if status and status[1] in ("401", "403", "404"):
                raise InputError(
                    f"{self}: the object store answered {status[1]}. Check the bucket's name, and "
                    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY wherever the command and its workers run."
                    f"{_describe_incomplete_credentials()}"
                ) from None
            answer = f"answered {status[1]}" if status else "did not answer"
            raise RunError(
                f"{self}: the object store {answer}. Check it, and AWS_ENDPOINT_URL."
                f"{_describe_incomplete_credentials()}"
            ) from None

    def read_bytes(self) -> bytes:
        with self.client() as bucket:
            return bytes(bucket.get(self.key).bytes())

    def put(self, content: bytes | Path, mode: Any = None) -> Any:
        with self.client() as bucket:
            return bucket.put(self.key, content, mode=mode)

    def unlink(self, missing_ok: bool = True) -> None:
        with self.client() as bucket:
            bucket.delete(self.key)

    def is_file(self) -> bool:
        return self.version() is not None

    def version(self) -> str | None:
        """A tag that changes with the object's content; None if there is no such object."""
        with suppress(FileNotFoundError), self.client() as bucket:
            return bucket.head(self.key)["e_tag"]
        return None

    def exists(self) -> bool:
        """Whether anything lies under this prefix."""
        with self.client() as bucket:
            return bool(next(iter(bucket.list(self.key or None, chunk_size=1)), None))


Place = Path | ObjectPath


def home_expanded(text: str) -> Path:
    """The path, with a leading ~ replaced if it names someone's home."""
    if (
        "\0" in text
        or len(text) > 2000
        or any(len(part.encode(errors="replace")) > 255 for part in text.split("/"))
    ):
        raise InputError(f"{text[:80]!r} cannot be a path: it is too long, or holds a null character.")
    return Path(os.path.expanduser(text))  # noqa: PTH111


def place_of(location: str | Place, base: Path = Path()) -> Place:
    """A URL, or a path taken from `base`."""
    if isinstance(location, ObjectPath):
        return location
    if not isinstance(location, str | os.PathLike):
        raise InputError(f"Expected a path or an s3:// URL, but got {type(location).__name__}.")
    # Path("s3://bucket") has lost a slash.
    text = re.sub(r"^s3:/+", "s3://", str(location))
    if "://" not in text:
        return base / home_expanded(text)
    url = _URL.fullmatch(text)
    if not url or {".", ".."} & set((url[2] or "").split("/")) or "?" in text:
        raise InputError(
            f"A {text.partition(':')[0]}: URL of that form cannot be used. Write s3://BUCKET/FOLDER, with "
            "any credentials in the environment; or download the file, or give its GEO accession."
        )
    return ObjectPath(url[1], re.sub("/+", "/", url[2] or "").strip("/"))


def files_under(folder: Place) -> list[str]:
    """Every file below the folder, by its path from there."""
    if isinstance(folder, Path):
        # Unlike rglob, walk passes over a draft that vanishes meanwhile.
        paths = (parent / name for parent, _, names in folder.walk() for name in names)
        return sorted(path.relative_to(folder).as_posix() for path in paths)
    with folder.client() as bucket:
        keys = [entry["path"] for page in bucket.list(folder.key or None) for entry in page]
    return sorted(key.removeprefix(folder.key).lstrip("/") for key in keys)


def write_bytes(place: Place, content: bytes) -> None:
    """A reader sees the old content or all of the new."""
    if isinstance(place, ObjectPath):
        place.put(content)
        return
    with replacing(place) as draft:
        draft.write_bytes(content)
