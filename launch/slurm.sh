#!/usr/bin/env bash
# Trains on several hosts under Slurm, one process a host. Submit it from the checkout; sbatch's flags override these.
#
#   sbatch --nodes=8 launch/slurm.sh CONFIG[:variant,…] WORKDIR [--config.a.b=value …]
#
# A preempted job saves, and Slurm requeues it. Five minutes before its time limit, a job saves and requeues itself.
# WORKDIR must be on a file system that all hosts share. PYTHON chooses the interpreter, and PORT the first host's port.
# The first host listens only at the address of its name. ADDRESS gives another of its addresses.
#SBATCH --job-name=fairjax
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@300
set -euo pipefail

if (($# < 2)) || [[ -z ${SLURM_JOB_ID:-} ]]; then
    echo "usage: sbatch [--nodes=N] launch/slurm.sh CONFIG[:variant,…] WORKDIR [--config.a.b=value …]" >&2
    exit 2
fi
python=${PYTHON:-.venv/bin/python}
[[ -n ${PYTHON:-} || -x $python ]] || python=python3
first=${ADDRESS:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)}
# As in four_gpus.sh: one decoding worker for every four cores of a host, up to eight.
workers=$((${SLURM_CPUS_ON_NODE:-0} / 4))

out_of_time=
trap 'out_of_time=yes; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
# Preemption and scancel signal the trainers themselves. This shell only has to outlast their save.
trap : TERM

# With exec, the signal reaches the trainer. With --wait, a host that has failed ends the others within two minutes.
srun --wait=120 bash -c 'exec "$@" --host-index="$SLURM_PROCID"' fairjax \
    "$python" -m fairjax.main --config="$1" --workdir="$2" --config.data.workers=$((workers > 8 ? 8 : workers)) "${@:3}" \
    --hosts="$SLURM_NTASKS" --coordinator="$first:${PORT:-$((20000 + SLURM_JOB_ID % 10000))}" &
step=$!
while kill -0 "$step" 2>/dev/null; do # A trap ends a wait early.
    wait "$step" || true
done
status=0
wait "$step" || status=$?

if [[ -n $out_of_time ]] && ((status != 0)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
