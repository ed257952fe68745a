"""Scans as Ray Jobs: the cluster runs `cyscan run`, and goes on when the terminal is closed."""

import itertools
import json
import logging
import os
import re
import secrets
import shlex
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from cyscan.environment import with_environment
from cyscan.errors import CyscanError, InputError
from cyscan.scan.cluster.nodes import LocalCluster
from cyscan.scan.cluster.session import CONNECT_SECONDS, QUIET

if TYPE_CHECKING:
    from cyscan.scan.bundle import Bundle

DRIVERS = 5  # that may be killed before the job fails
ANSWER_SECONDS = 300
LOG_RATE = 100_000  # characters a second, when a log is followed
STOPPING = {"RAY_JOB_STOP_WAIT_TIME_S": "30"}  # for the driver to release the study and close its MLflow run
SEND_ALL = {"RAY_OVERRIDE_RUNTIME_ENV_DEFAULT_EXCLUDES": ""}  # or a folder named venv would silently stay behind
TOKEN_HELP = "set RAY_AUTH_TOKEN to the cluster's, or copy ~/.ray/auth_token from its head"


def entrypoint(arguments: Sequence[str]) -> str:
    """A shell command that resumes the scan if its driver is killed, and otherwise ends as the driver does."""
    attempts = " ".join(map(str, range(DRIVERS)))
    return (
        f"for attempt in {attempts}; do {shlex.join(['cyscan', 'run', *arguments])}; status=$?; "
        '[ $status -gt 128 ] || break; echo "the driver was killed by signal $((status - 128))"; done; exit $status'
    )


def jobs_address(given: str | None) -> str:
    """
    >>> jobs_address("head"), jobs_address("https://ray.example.org/")
    ('http://head:8265', 'https://ray.example.org')
    """
    if not (address := given or os.environ.get("RAY_API_SERVER_ADDRESS")):
        if not (local := LocalCluster.find()):
            raise InputError("give --address, such as http://head:8265, or start a cluster with `cyscan cluster up`")
        return local.address
    with suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"http://{address}")
        if parts.scheme in ("http", "https") and parts.hostname not in (None, "auto") and parts.port != 0:
            return parts.geturl().rstrip("/") + ":8265" * ("://" not in address and not parts.port)
    raise InputError(f"the address is that of Ray's dashboard, such as http://head:8265, not {address!r}")


@contextmanager
def jobs_at(address: str | None) -> Iterator["Jobs"]:
    """The jobs of a cluster: by default $RAY_API_SERVER_ADDRESS, or else the local one. Errors come in one line."""
    address = jobs_address(address)
    direct = ",".join(filter(None, ["127.0.0.1,localhost", os.environ.get("no_proxy", os.environ.get("NO_PROXY"))]))
    # Ray prefers the variable to its argument. A proxy must not be handed the token of a local cluster.
    with with_environment(QUIET | SEND_ALL | {"RAY_API_SERVER_ADDRESS": address, "no_proxy": direct}):
        import requests
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        class Client(JobSubmissionClient):
            def _do_request(self, *arguments: Any, **options: Any) -> Any:
                return super()._do_request(*arguments, timeout=(CONNECT_SECONDS, ANSWER_SECONDS), **options)

        logging.disable(logging.WARNING)
        try:
            yield Jobs(Client(address), address)
        except AuthenticationError:
            raise InputError(f"the token for {address} is missing or wrong; {TOKEN_HELP}") from None
        except BrokenPipeError:
            raise
        except (ConnectionError, requests.RequestException):
            raise CyscanError(f"cannot reach Ray's dashboard at {address}") from None
        except RuntimeError as error:
            raise CyscanError(f"Ray at {address}: {error!s:.500}") from None
        finally:
            logging.disable(logging.NOTSET)


class Jobs:
    def __init__(self, client: Any, address: str) -> None:
        self.client, self.address = client, address

    def submit(self, bundle: "Bundle", out: str, options: Sequence[str], environment: Mapping[str, str]) -> str:
        """Returns the job's id. `options` are further ones of `cyscan run`."""
        for job in self.all():
            if job["out"] == out and job["status"] in ("PENDING", "RUNNING"):
                raise InputError(f"the job {job['job_id']} is writing {out}; wait for it, or stop it")
        variables = {**QUIET, **STOPPING, **bundle.environment, **environment}
        with tempfile.TemporaryDirectory(prefix="cyscan-") as folder:
            bundle.write(Path(folder))
            return self.client.submit_job(
                entrypoint=entrypoint([f"./{bundle.job.name}", f"--out={out}", "--address=auto", "--json", *options]),
                submission_id=f"{slug(bundle.name)}-{secrets.token_hex(3)}",
                runtime_env={"working_dir": folder, "env_vars": variables},
                metadata={"cyscan.name": bundle.name, "cyscan.out": out},
            )

    def all(self) -> list[dict[str, Any]]:
        """Those that cyscan submitted, the oldest first."""
        found = (job for job in self.client.list_jobs() if job.submission_id and "cyscan.out" in (job.metadata or {}))
        return [_summary(job) for job in sorted(found, key=lambda job: job.start_time or 0)]

    def status(self, job_id: str) -> dict[str, Any]:
        """With the latest news from its log: the progress, the error, or at the end the counts of rows."""
        job = self._details(job_id)
        summary, lines = _summary(job), [line for line in self._log(job_id).splitlines() if line.strip()]
        if job.status == "SUCCEEDED":
            for before, line in reversed(list(itertools.pairwise(lines))):
                if line.startswith('{"rows"'):  # earlier warnings have passed
                    return summary | json.loads(line) | {"message": _last([before], "warning: ")}
        if job.status == "FAILED":
            cause = lines[-1] if lines and job.driver_exit_code else (job.message or "").partition("\n")[0]
            return summary | {"message": _last(lines, "error: ") or cause, "exit_status": job.driver_exit_code}
        news = job.status == "RUNNING" and lines and not lines[-1].startswith("Running entrypoint")
        return summary | {"message": lines[-1] if news else None}

    def logs(self, job_id: str) -> str:
        self._details(job_id)
        return self.client.get_job_logs(job_id)

    def follow(self, job_id: str, write: Callable[[str], object]) -> None:
        """Pass on the log as it grows, until the job has ended.

        Ray's own stream would end with the first idle connection that a proxy drops, and could not be taken up again.
        """
        shown = 0
        while True:
            ended, text = self._details(job_id).status.is_terminal(), self._log(job_id)
            write(text[shown:])
            if ended:
                return
            shown = max(shown, len(text))
            time.sleep(min(0.5 + shown / LOG_RATE, 60))

    def stop(self, job_id: str) -> None:
        """Ray drops the request while it has not yet set the job up, so it is repeated."""
        deadline = time.monotonic() + ANSWER_SECONDS
        while not self._details(job_id).status.is_terminal():
            if time.monotonic() > deadline:
                raise CyscanError(f"the job {job_id} has not stopped within {ANSWER_SECONDS} s")
            self.client.stop_job(job_id)
            time.sleep(0.3)

    def _log(self, job_id: str) -> str:
        """Ray has none if its node is lost, or if it ends in the middle of a character."""
        with suppress(RuntimeError):
            return self.client.get_job_logs(job_id)
        return ""

    def _details(self, job_id: str) -> Any:
        try:
            if re.fullmatch(r"\w[\w.-]*", job_id):
                return self.client.get_job_info(job_id)
        except RuntimeError as error:
            if "status code 404" not in str(error):
                raise
        raise InputError(f"{self.address} has no job {job_id!r}; if its head was restarted, submit again to resume")


def slug(name: str) -> str:
    """
    >>> slug("../KS survey; é")
    'KS-survey'
    """
    return re.sub(r"\W+", "-", name, flags=re.ASCII).strip("-")[:60] or "scan"


def _summary(job: Any) -> dict[str, Any]:
    labels, start = job.metadata or {}, (job.start_time or 0) / 1000
    return {
        "job_id": job.submission_id,
        "status": job.status.value,
        "name": labels.get("cyscan.name"),
        "out": labels.get("cyscan.out"),
        "started": datetime.fromtimestamp(start, UTC).astimezone().isoformat(timespec="seconds"),
        "seconds": round((job.end_time / 1000 if job.end_time else time.time()) - start),
    }


def _last(lines: Sequence[str], prefix: str) -> str | None:
    return next((line.removeprefix(prefix) for line in reversed(lines) if line.startswith(prefix)), None)
