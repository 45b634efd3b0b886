#!/usr/bin/env bash
#SBATCH --job-name=trafficmbrl
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
#
# Trains on a Ray cluster made of the job's hosts. The arguments go to `trafficmbrl train`:
#
#     sbatch --nodes 4 cluster/slurm.sh city.sumocfg --out runs/city --minutes 50
set -euo pipefail

if [[ $# -eq 0 || -z ${SLURM_JOB_ID:-} ]]; then
    echo "Usage: sbatch [OPTIONS] cluster/slurm.sh SCENARIO... --out RUN [--minutes M]" >&2
    exit 2
fi

# The token travels in the environment, since other users can read command lines.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN

head_ip=${HEAD_IP:-$(hostname -I | cut -d ' ' -f 1)}
# Jobs may share a host. Ray's workers use ports below these, and the kernel those above.
port=$((20000 + SLURM_JOB_ID % 10000))
address=$head_ip:$port
cores=$SLURM_CPUS_PER_TASK
step=(srun --overlap --export=ALL --cpus-per-task="$cores")

stop() {
    trap '' TERM INT
    if [[ -n ${training:-} ]] && kill "$training" 2>/dev/null; then
        wait "$training" || true
    fi
    # Signalling srun itself would kill the nodes before they could remove their files.
    scancel --signal=TERM "$SLURM_JOB_ID" || true
    local deadline=$((SECONDS + 30))
    while [[ -n $(jobs -pr) ]] && ((SECONDS < deadline)); do
        sleep 0.2
    done
}
trap stop EXIT
trap 'exit 143' TERM
trap 'exit 130' INT

"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" \
    trafficmbrl node --head --ip "$head_ip" --port "$port" --cores 0 &
head=$!

deadline=$((SECONDS + 120))
until trafficmbrl node --address "$address" --check >/dev/null 2>&1; do
    if ! kill -0 "$head" 2>/dev/null || ((SECONDS > deadline)); then
        echo "The head at $address didn't start." >&2
        exit 1
    fi
    sleep 1
done

# One node on each host. When one of them dies, the others go on.
"${step[@]}" --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
    --no-kill --kill-on-bad-exit=0 --wait=0 \
    trafficmbrl node --address "$address" --cores "$cores" &

# In the background, since bash runs no trap until a command in the foreground ends.
trafficmbrl train "$@" --address "$address" --resume &
training=$!
wait "$training"
