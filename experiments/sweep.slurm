#!/bin/bash
# One sweep as a Slurm array. Each task saves before its time limit and queues itself again, until it has
# finished its share. The task that ends last writes DIR/summary.csv. All nodes must share DIR.
#
#   On CPUs:             sbatch experiments/sweep.slurm STUDY.toml DIR
#   On four GPUs:        sbatch --array=0-3 --gres=gpu:1 --mem=16G experiments/sweep.slurm STUDY.toml DIR
#   Task 5 of 16 alone:  sbatch --array=5 experiments/sweep.slurm STUDY.toml DIR 16
#
#SBATCH --job-name=uedas-sweep
#SBATCH --array=0-15
#SBATCH --cpus-per-task=8
#SBATCH --mem=4G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

tasks=${3:-$SLURM_ARRAY_TASK_COUNT}
most_restarts=100 # in case the time limit is too short for any progress
if ((SLURM_ARRAY_TASK_MAX >= tasks)); then
    echo "There is no task $SLURM_ARRAY_TASK_MAX of $tasks. Give the whole array's size after DIR." >&2
    exit 2
fi

# Slurm kills the sweep as soon as this shell ends, so the shell passes signals on and waits.
uedas sweep "$1" --out "$2" --shard "$SLURM_ARRAY_TASK_ID/$tasks" &
sweep=$! cancelled=
trap 'kill -USR1 $sweep' USR1
trap 'kill -USR2 $sweep' USR2
trap 'cancelled=yes; kill -TERM $sweep 2>/dev/null' TERM HUP
while kill -0 $sweep 2>/dev/null; do wait $sweep; done
wait $sweep
status=$?

if [[ $status == $((128 + $(kill -l USR1))) && ! $cancelled ]]; then
    if ((SLURM_RESTART_COUNT < most_restarts)); then
        scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
    else
        echo "Still unfinished after $most_restarts restarts. Submit it again, with more time." >&2
    fi
fi
exit $status
