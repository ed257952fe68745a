"""cluster/slurm.sh under a real SLURM, with two nodes."""

import os
import secrets
import subprocess

import pytest
from cluster.hosts import LOGS, ROOT, SHARED, Daemon, listening, wait_until
from cluster.scans import JOB, REPOSITORY, ROWS, Gate, assert_same_table, job_file
from scan.scanning import scan_here

import cyscan

HOSTS = ("node1", "node2")
FOLDER = ROOT / "slurm"
CONFIGURATION = f"""
ClusterName=test
SlurmctldHost=servers
SlurmUser=root
AuthInfo=socket={FOLDER}/munge.sock,cred_expire=10
StateSaveLocation={FOLDER}/state
SlurmdSpoolDir={FOLDER}/%n
SlurmctldPidFile={FOLDER}/controller.pid
SlurmdPidFile={FOLDER}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MessageTimeout=60
PropagateResourceLimits=NONE
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=2,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=node[1-2] CPUs=1 RealMemory=4000
PartitionName=low Nodes=ALL PriorityTier=1 Default=YES
PartitionName=high Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


def ask(*command, **variables):
    line, environment = list(map(str, command)), os.environ | variables
    return subprocess.check_output(line, text=True, cwd=SHARED, env=environment).strip()


@pytest.fixture
def slurm(monkeypatch):
    (FOLDER / "state").mkdir(parents=True)
    (FOLDER / "slurm.conf").write_text(CONFIGURATION)
    (FOLDER / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # unused, and the other would need systemd
    (FOLDER / "key").write_bytes(secrets.token_bytes(64))
    monkeypatch.setenv("SLURM_CONF", str(FOLDER / "slurm.conf"))
    files = {"socket": "munge.sock", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
    daemons = [Daemon("munge", "munged", "-F", "-f", *(f"--{key}={FOLDER / name}" for key, name in files.items()))]
    daemons[0].wait_until((FOLDER / "munge.sock").exists)
    daemons.append(Daemon("slurmctld", "slurmctld", "-D"))
    daemons[1].wait_until(lambda: listening("servers", 6817))
    daemons += [Daemon(f"slurmd-{host}", "slurmd", "-D", host=host) for host in HOSTS]
    daemons[2].wait_until(lambda: ask("sinfo", "-h", "-p", "low", "-o", "%t %D") == "idle 2")
    yield
    for daemon in reversed(daemons):
        daemon.kill()


def test_a_scan_resumes_after_preemption_and_at_the_time_limit(slurm):
    gate, out, log = Gate(), SHARED / "slurm study", LOGS / "slurm-job.log"
    file = job_file(SHARED / "home", JOB | {"stages": ["topology", "stages:gate"]})
    script = [REPOSITORY / "cluster/slurm.sh", file, out, "--json"]
    job = ask("sbatch", "--parsable", "--cpus-per-task=1", f"--output={log}", *script, GATE=str(gate.folder))

    def state():
        return ask("squeue", "-h", "--states=all", "-j", job, "-o", "%T")

    def working(start):
        """Until both nodes are in the middle of a row in this start of the script."""

        def alive():
            assert state() not in ("FAILED", "COMPLETED", "CANCELLED")
            return True

        wait_until(lambda: alive() and log.exists() and f"start {start}," in log.read_text())
        gate.forget()
        wait_until(lambda: alive() and gate.holds(*HOSTS))

    working(1)
    store = cyscan.open_study(out).store
    wait_until(lambda: 0 in store.finished_shards())
    first = store.shard_path(0).stat().st_mtime_ns
    ask("sbatch", "--wait", "--partition=high", "--nodes=2", "--mem=100", "--output=/dev/null", "--wrap=true")
    gate.open(5)
    working(2)
    assert "PREEMPTION" in log.read_text()
    ask("scancel", "--batch", "--signal=USR1", job)  # as SLURM does shortly before the limit
    wait_until(lambda: "start 3," in log.read_text() or state() in ("FAILED", "COMPLETED", "CANCELLED"))
    gate.open()
    wait_until(lambda: state() not in ("RUNNING", "COMPLETING"))
    assert state() == "COMPLETED"
    assert f'"ok": {ROWS}' in log.read_text()
    assert store.shard_path(0).stat().st_mtime_ns == first
    assert_same_table(out, scan_here(file, SHARED / "undisturbed").table())
