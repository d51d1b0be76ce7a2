"""Finding this process's place in a distributed job."""

import os
import sys
from typing import Any

from stoker.core.errors import StokerError

#: The places that this process has been seen to have in a job, which may have ended since.
_JOINED: set[tuple[int, int]] = set()
#: The world sizes that the script gave to its loaders.
_GIVEN: set[int] = set()


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """(rank, world size): as given, else from torch.distributed, JAX or torchrun's variables."""
    if world_size is not None:
        _GIVEN.add(world_size)
    if world_size == 1 and rank is None:
        return 0, 1
    if rank is None or world_size is None:
        found_rank, found_size = _from_the_job()
        if rank is None and world_size not in (None, found_size):
            raise StokerError(f"world_size={world_size} needs rank= too, since this job has {found_size} rank(s).")
        rank = found_rank if rank is None else rank
        world_size = found_size if world_size is None else world_size
    if not 0 <= rank < world_size:
        raise ValueError(f"rank must be from 0 to {world_size - 1} with world_size={world_size}; got {rank}.")
    return rank, world_size


def check_job_exists(otherwise: str = "The loader would give it only its share of the rows.") -> None:
    """Refuse to go by variables alone, which may be left over in the shell of a lone script."""
    rank, world_size = _from_the_job()
    if world_size > 1 and (rank, world_size) not in _JOINED and "TORCHELASTIC_RUN_ID" not in os.environ:
        raise StokerError(
            f"the environment has RANK={rank} and WORLD_SIZE={world_size}, but no process group has started and "
            f"torchrun did not start this process. {otherwise}\n"
            "  In a lone script, unset those variables. In a job, call "
            "torch.distributed.init_process_group before the first batch, or pass rank= and world_size=."
        )


def is_first_rank() -> bool:
    """Whether this is the process that writes a job's files."""
    is_first = _from_the_job()[0] == 0
    if not is_first and max(_GIVEN, default=0) == 1:
        check_job_exists("Its loaders have world_size=1, yet it would leave all writing to rank 0.")
    return is_first


def torch_job() -> Any:
    """`torch.distributed`, if it runs a job. A framework that the program has not imported has not started one."""
    distributed = sys.modules.get("torch.distributed")
    return distributed if distributed and distributed.is_available() and distributed.is_initialized() else None


def local_rank() -> int:
    """This rank's number on its machine, from torch's launchers, SLURM or Open MPI."""
    names = ("LOCAL_RANK", "SLURM_LOCALID", "OMPI_COMM_WORLD_LOCAL_RANK")
    return next((_variable(name) for name in names if os.environ.get(name)), 0)


def ranks_on_this_machine() -> int:
    """How many ranks share this process's cores. SLURM and MPI bind each rank to its own."""
    if os.environ.get("LOCAL_WORLD_SIZE"):
        return max(1, _variable("LOCAL_WORLD_SIZE"))
    # Lightning's launcher and torch.multiprocessing do not say, but a job that meets on loopback is all here.
    return _from_the_job()[1] if os.environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1") else 1


def _from_the_job() -> tuple[int, int]:
    if place := _in_a_group():
        _JOINED.add(place)
        return place
    # SLURM's variables are also set for a lone script, and for tasks that are runs of their own. Lightning's
    # are missing from its first process until fit starts. Under both, only the process group can be trusted.
    if os.environ.get("RANK") and os.environ.get("WORLD_SIZE"):
        return _variable("RANK"), _variable("WORLD_SIZE")
    return 0, 1


def _in_a_group() -> tuple[int, int] | None:
    if distributed := torch_job():
        return distributed.get_rank(), distributed.get_world_size()
    jax = sys.modules.get("jax")
    return (jax.process_index(), jax.process_count()) if jax is not None and jax.distributed.is_initialized() else None


def _variable(name: str) -> int:
    try:
        return int(os.environ[name])
    except ValueError:
        raise StokerError(f"the environment's {name} must be a whole number; got {os.environ[name]!r}.") from None
