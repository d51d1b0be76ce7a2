"""An iterable that does not yield what it claims."""

from typing import Any

from stoker.doctor.pipelines import is_keras, is_torch, is_torch_stream
from stoker.doctor.report import Finding


def claimed_batches(pipeline: Any) -> int | None:
    # torch calls its length a guess when each worker batches its own share of a stream.
    if is_torch_stream(pipeline) and pipeline.num_workers > 1:
        return None
    try:
        return pipeline.num_batches if is_keras(pipeline) else len(pipeline)
    except (TypeError, NotImplementedError):
        return None


def claimed_samples(pipeline: Any) -> int | None:
    """A stream's own length. Other loaders yield one sample for each index that their sampler draws."""
    if is_torch_stream(pipeline) and pipeline.batch_size and not pipeline.drop_last:
        return claimed_batches(pipeline.dataset)
    return None


def wrong_length(claimed: int | None, yielded: int, unit: str, pipeline: Any = None) -> list[Finding]:
    if claimed is None or claimed == yielded:
        return []
    message = f"one loop yields {yielded:,} {unit}, where {claimed:,} are claimed."
    fix = "loader = stoker.Loader(stoker.read(path), batch_size)  # its length is exact"
    if not yielded:
        message += " An iterator or generator is empty once it has been looped over."
    elif abs(2 * yielded - claimed) <= 1:
        message += " That is half: an iterator is probably advanced twice for each, as by one next() for each field."
        fix = "record = next(records)  # once, then take every field from this record"
    elif is_torch(pipeline) and yielded == claimed * pipeline.num_workers:
        message += f" Each of the {pipeline.num_workers} workers yields the whole stream."
        fix = "w = torch.utils.data.get_worker_info(); items = itertools.islice(items, w.id, None, w.num_workers)"
    return [Finding("wrong_length", "error", message, fix=fix)]
