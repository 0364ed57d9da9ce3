"""Which of many hosts this is, according to `jax.distributed`."""

import os
import re

import jax

from uedas_jax.checks import InputError
from uedas_jax.store.shards import Shard


def join_hosts(coordinator: str | None, shard: Shard | None) -> Shard:
    """Meet the other hosts, which JAX finds by itself on a TPU pod or under Slurm or MPI, and part again.

    Hosts exchange nothing afterwards, so the loss of one stops no other and none waits for the slowest.
    """
    if coordinator is not None and not (shard and re.fullmatch(r".+:\d{1,5}", coordinator)):
        raise InputError("--coordinator takes host 0's HOST:PORT, and needs --shard i/N to number the hosts")
    if coordinator is None and shard:
        raise InputError("--distributed numbers the hosts by itself; drop --shard, or add --coordinator")
    nodes = os.environ.get("SLURM_STEP_NUM_NODES")
    if not shard and nodes and nodes == os.environ.get("SLURM_NTASKS"):
        # With one task a node, JAX would give the task only the first of the node's GPUs.
        return Shard(int(os.environ["SLURM_PROCID"]), int(nodes))
    try:
        if shard:
            jax.distributed.initialize(
                coordinator,
                shard.total,
                shard.number,
                cluster_detection_method="deactivate",
                coordinator_bind_address=coordinator,
            )
        else:
            jax.distributed.initialize(local_device_ids=_own_gpus())
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"JAX found no cluster to join ({str(error).partition(chr(10))[0]})\n"
            "Give --coordinator HOST:PORT with --shard i/N, or just --shard i/N without --distributed."
        ) from error
    found = Shard(jax.process_index(), jax.process_count())
    jax.distributed.shutdown()
    return found


def _own_gpus() -> list[int] | None:
    """By their places among those that this task sees. None leaves the choice to JAX.

    JAX takes the task's number on its node for that place, even if the task is shown only its own GPUs.
    """
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("ROCR_VISIBLE_DEVICES")
    if not visible or "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return None
    count = len(visible.split(","))
    if count == 1 or "gpu:per_task" in os.environ.get("SLURMD_TRES_BIND", ""):
        return list(range(count))
    number = os.environ.get("OMPI_COMM_WORLD_LOCAL_RANK") or os.environ.get("SLURM_LOCALID")
    return [int(number) % count] if number else None
