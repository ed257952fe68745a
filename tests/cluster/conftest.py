"""Real servers, on a network that leads nowhere. `make test-cluster` runs these tests."""

import os
import secrets
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from cluster.hosts import LAPTOP, LOGS, ROOT, SERVERS, SHARED, Daemon, build_network, listening, shell
from cluster.scans import REPOSITORY, Cluster, command, job_file

import cyscan


@pytest.fixture(scope="session", autouse=True)
def network():
    if not os.environ.get("CYSCAN_ISOLATED"):
        pytest.exit("these tests change the network and the mounts; run them with tests/cluster/run", 2)
    build_network()
    shell(f"mkdir {SHARED}/small && mount -t tmpfs -o size=64m none {SHARED}/small")
    os.environ.update(
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy-secret",
        AWS_ENDPOINT_URL=f"http://{SERVERS}:8333",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_worker_niceness="0",  # on a busy machine they would starve
        XDG_CACHE_HOME=str(ROOT / "cache"),
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [(log.name, log.read_text(errors="replace")[-1500:]) for log in sorted(LOGS.glob("*.log"))]
    return report


@pytest.fixture(scope="session")
def expected(network):
    """The table of an undisturbed local run."""
    command("run", job_file(LAPTOP), "--out", LAPTOP / "undisturbed", "--workers", 1, MLFLOW_TRACKING_URI="")
    return cyscan.open_study(LAPTOP / "undisturbed").table()


def takes_objects(client, bucket):
    with suppress(client.exceptions.ClientError):
        client.put_object(Bucket=bucket, Key="trial", Body=b"trial")
        return client.delete_object(Bucket=bucket, Key="trial")


@pytest.fixture(scope="session")
def s3(network):
    """SeaweedFS, with the buckets `studies` and `artifacts`."""
    import boto3

    (folder := ROOT / "s3").mkdir()
    options = f"-ip={SERVERS} -dir={folder} -s3 -s3.port.iceberg=0 -master.telemetry=false -master.peers=none"
    options += " -master.volumeSizeLimitMB=256 -volume.max=100 -volume.minFreeSpace=0"
    options += f" -filer.localSocket={folder}/filer.sock -s3.localSocket={folder}/s3.sock"
    server = Daemon("s3", "weed", "server", *options.split())
    server.wait_until(lambda: listening(SERVERS, 8333))
    server.client = boto3.client("s3")
    for bucket in ("studies", "artifacts"):
        server.client.create_bucket(Bucket=bucket)
        server.wait_until(lambda bucket=bucket: takes_objects(server.client, bucket))
    yield server
    server.kill()


@pytest.fixture(scope="session")
def postgres(network):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    (folder := ROOT / "postgres").mkdir()
    shutil.chown(folder, "postgres")
    user = ["runuser", "-u", "postgres", "--"]
    subprocess.run(
        [*user, programs / "initdb", "--no-sync", "--auth=trust", folder],
        check=True,
        cwd=folder,
        stdout=subprocess.DEVNULL,
    )
    server = Daemon("postgres", *user, programs / "postgres", "-D", folder, "-k", folder, "-h", "127.0.0.1")
    server.wait_until(lambda: subprocess.run([programs / "pg_isready", "-q", "-h", "127.0.0.1"]).returncode == 0)
    yield "postgresql+psycopg2://postgres@127.0.0.1/postgres"
    server.kill()


@pytest.fixture(scope="module")
def mlflow(postgres, s3):
    """The server of cluster/mlflow.sh, which the module's commands then use."""
    variables = {"MLFLOW_BACKEND_STORE_URI": postgres, "MLFLOW_ARTIFACTS_DESTINATION": "s3://artifacts/mlflow"}
    server = Daemon("mlflow", REPOSITORY / "cluster/mlflow.sh", SERVERS, MLFLOW_WORKERS="1", **variables)
    server.wait_until(lambda: listening(SERVERS, 5000))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://{SERVERS}:5000")
        yield server
    server.kill()


@pytest.fixture(scope="module")
def nodes(network):
    started = Cluster()
    yield started
    started.remove(*list(started.nodes))


@pytest.fixture
def cluster(nodes, request):
    """Three nodes. After a test that failed they are new, since its job may still hold their cores."""
    failed = request.session.testsfailed
    try:
        nodes.complete()
    except BaseException:
        nodes.remove(*list(nodes.nodes))
        raise
    yield nodes
    if request.session.testsfailed > failed:
        nodes.remove(*list(nodes.nodes))
