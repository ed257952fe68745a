#!/usr/bin/env bash
# Run a job on a Ray cluster made of a SLURM allocation. From a shell in which `cyscan` works:
#
#     sbatch --nodes=8 --cpus-per-task=64 cluster/slurm.sh JOB.yaml STUDY [options of `cyscan run`]
#
# After pre-emption, a node's failure or the time limit, SLURM starts this script again, and it resumes the study.
#
#SBATCH --job-name=cyscan
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=2G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

job=${1:?give a job file and a folder for the study}
out=${2:?give a folder for the study}
shift 2
echo "start $((${SLURM_RESTART_COUNT:-0} + 1)), on $SLURM_JOB_NODELIST"

# The time limit is near. The cap stops a job whose rows take longer than the limit.
trap 'if ((${SLURM_RESTART_COUNT:-0} < 100)); then scontrol requeue "$SLURM_JOB_ID"; fi' USR1

RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
RAY_TMPDIR=$(mktemp -d /tmp/cyscan-XXXXXXXX) # not $TMPDIR: the paths of Ray's sockets must stay short
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_TMPDIR

finish() {
    set +e
    scancel --quiet --signal=TERM "$SLURM_JOB_ID" && sleep 3 # the other nodes tidy up
    kill $(jobs -p) 2>/dev/null
    wait
    rm -rf "$RAY_TMPDIR"
}
trap finish EXIT

cyscan cluster node --head --port=0 --include-dashboard=false --num-cpus="$SLURM_CPUS_ON_NODE" >/dev/null &
until [[ -s $RAY_TMPDIR/ray/ray_current_cluster ]]; do
    kill -0 $! # ends the script if the head has failed
    sleep 1
done
RAY_ADDRESS=$(<"$RAY_TMPDIR/ray/ray_current_cluster")
export RAY_ADDRESS

# The other nodes join while the scan starts. If one of them stops, the rest go on.
if ((others = SLURM_JOB_NUM_NODES - 1)); then
    srun --nodes=$others --ntasks=$others --exclude="$SLURMD_NODENAME" --whole \
        --kill-on-bad-exit=0 --wait=0 --quiet bash -c '
            mkdir -m 700 "$RAY_TMPDIR" 2>/dev/null && trap "rm -rf $RAY_TMPDIR" EXIT
            [[ -O $RAY_TMPDIR ]] || { echo "$SLURMD_NODENAME cannot make $RAY_TMPDIR" >&2; exit 1; }
            cyscan cluster node --address="$RAY_ADDRESS" --num-cpus="$SLURM_CPUS_ON_NODE" >/dev/null' &
fi

cyscan run "$job" --out "$out" --address "$RAY_ADDRESS" "$@" &
driver=$!
while kill -0 $driver 2>/dev/null; do
    wait $driver || true # a signal ends the wait early
done
wait $driver
