#!/usr/bin/env bash
# Embeds photographs as a Slurm array, one part a task. Submit it from the checkout; sbatch's flags override these.
#
#   sbatch --array=0-63 launch/slurm_embed.sh 64 MODEL DATA DIR [--detect --groups=TABLE …]
#   fairjax audit DIR/*.npz --out=results
#
# Submit it again after a failure or a time limit: a finished part is kept, and a stopped one resumes. The number of parts
# is an argument, so that --array can name only some. All nodes must share DATA and DIR. PYTHON chooses the interpreter.
#SBATCH --job-name=fairjax-embed
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --mem=32G
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

if (($# < 4)) || [[ -z ${SLURM_ARRAY_TASK_ID:-} ]]; then
    echo "usage: sbatch --array=0-63 launch/slurm_embed.sh 64 MODEL DATA DIR [--detect --groups=TABLE …]" >&2
    exit 2
fi
python=${PYTHON:-.venv/bin/python}
[[ -n ${PYTHON:-} || -x $python ]] || python=python3

part=$4/part-$SLURM_ARRAY_TASK_ID-of-$1.npz
if [[ -e $part ]]; then
    echo "$part exists already, and is kept. To embed with other flags, choose another DIR."
    exit 0
fi
exec "$python" -m fairjax.main embed "$2" --data="$3" --out="$part" --shard="$SLURM_ARRAY_TASK_ID/$1" \
    --threads="${SLURM_CPUS_PER_TASK:-1}" "${@:5}"
