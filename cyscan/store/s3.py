"""Objects on S3, and a lock made of one."""

import json
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from cyscan.errors import InputError
from cyscan.store.faults import Unavailable

BEAT_SECONDS, LEASE_SECONDS = 2.0, 20.0
_CREDENTIALS = (
    ("AWS_ACCESS_KEY_ID",),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)


@cache
def _connect(bucket: str, settings: frozenset[tuple[str, str]]) -> Any:
    """Without credentials the library would ask the address of EC2's metadata for some, so that must be asked for."""
    from obstore.store import S3Store

    given = dict(settings)
    named = any(all(map(given.get, names)) for names in _CREDENTIALS)
    if not named and given.get("AWS_EC2_METADATA_DISABLED", "").lower() != "false":
        raise InputError(
            "S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or AWS_EC2_METADATA_DISABLED=false to use an EC2 instance's role"
        )
    plain = any(value.startswith("http://") for name, value in settings if name.startswith("AWS_ENDPOINT"))
    return S3Store(
        bucket,
        client_options={"allow_http": plain, "connect_timeout": "5s", "timeout": "60s"},
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
    )


@dataclass(frozen=True)
class S3Path:
    """As much of `Path` as readers of a study need."""

    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".rstrip("/")

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(self.bucket, f"{self.key}/{name}".lstrip("/"))

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def parent(self) -> "S3Path":
        return S3Path(self.bucket, self.key.rpartition("/")[0])

    @contextmanager
    def _client(self, missing: type[OSError] = Unavailable) -> Iterator[Any]:
        """Every failure becomes an OSError, and a condition that was not met a FileExistsError."""
        from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

        try:
            yield _connect(self.bucket, frozenset(item for item in os.environ.items() if item[0].startswith("AWS_")))
        except (AlreadyExistsError, PreconditionError):
            raise FileExistsError(str(self)) from None
        except (BaseError, FileNotFoundError) as error:
            said = re.search("<Message>(.*?)</Message>", text := str(error).partition("Debug source")[0])
            kind = missing if isinstance(error, FileNotFoundError) else Unavailable
            raise kind(f"{self}: {said[1] if said else ' '.join(text.split()):.300}") from None

    def exists(self) -> bool:
        """Whether there is an object of this name. S3 has no folders."""
        with suppress(FileNotFoundError), self._client(FileNotFoundError) as client:
            return bool(client.head(self.key))
        return False

    def read_bytes(self) -> bytes:
        return self.tagged_bytes()[0]

    def tagged_bytes(self) -> tuple[bytes, str]:
        with self._client(FileNotFoundError) as client:
            found = client.get(self.key)
            tag = found.meta["e_tag"]
            return bytes(found.bytes()), tag

    def put(self, data: bytes | Path, mode: Any = "overwrite") -> str:
        """The object appears whole or not at all. Returns its tag."""
        with self._client() as client:
            return client.put(self.key, data, mode=mode, use_multipart=False)["e_tag"]

    def copy_to(self, target: "S3Path") -> None:
        with self._client() as client:
            client.copy(self.key, target.key)

    def listing(self) -> Iterator[tuple[str, str]]:
        with self._client() as client:
            for page in client.list(self.key or None, chunk_size=1000):
                for found in page:
                    yield found["path"][len(self.key) :].lstrip("/"), f"{found['size']} {found['e_tag']}"

    def delete(self, names: list[str] | None = None) -> None:
        """This object, or those of these names below it."""
        with suppress(FileNotFoundError), self._client(FileNotFoundError) as client:
            client.delete(self.key if names is None else [(self / name).key for name in names])


class Lease:
    """An object that its holder keeps rewriting. One that stays the same for `LEASE_SECONDS` has lost its holder.

    Writes are conditional on the object's tag, so of two contenders one wins. No clocks are compared.
    """

    def __init__(self, path: S3Path) -> None:
        self.path, self._id, self._released = path, uuid.uuid4().hex, threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def acquire(self, wait: bool) -> bool:
        """Unless it is to `wait`, it gives up as soon as another holder shows a sign of life."""
        seen, since = None, 0.0
        while True:
            holder, tag = self._read()
            if holder == self._id:
                self._heart.start()
                return True
            if tag is None or (tag == seen and time.monotonic() > since + LEASE_SECONDS):
                self._write(tag)
                continue
            if tag != seen:
                if seen and not wait:
                    return False
                seen, since = tag, time.monotonic()
            time.sleep(BEAT_SECONDS / 4)

    def release(self) -> None:
        self._released.set()
        self._heart.join(LEASE_SECONDS)
        with suppress(OSError):  # it runs out by itself
            if self._read()[0] == self._id:
                self.path.delete()

    def _read(self) -> tuple[str, str | None]:
        try:
            data, tag = self.path.tagged_bytes()
        except FileNotFoundError:
            return "", None
        return self._id if self._id.encode() in data else "another", tag

    def _write(self, tag: str | None) -> None:
        record = {"holder": self._id, "host": socket.gethostname(), "pid": os.getpid(), "beat": uuid.uuid4().hex}
        with suppress(FileExistsError):
            self.path.put(json.dumps(record).encode(), {"e_tag": tag} if tag else "create")

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with suppress(OSError):
                holder, tag = self._read()
                if holder == self._id:
                    self._write(tag)
