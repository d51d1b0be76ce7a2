"""The steps of detectors, which find their own loss."""

from collections.abc import Callable
from typing import Any

from torch import nn

from stoker.loading.loader import Loader

_HEADS = ("GeneralizedRCNN", "RegionProposalNetwork", "RoIHeads", "RetinaNet", "FCOS", "SSD")


def detector_step(train: Loader, validation: Loader | None, loss: Any) -> Callable[[Any, Any], Any]:
    fields = train.engine.settings.fields
    step = {"torchvision": _torchvision, "transformers": _transformers}.get(getattr(fields, "style", ""))
    if step is None or loss is not None:
        raise TypeError(
            "fit takes a detector's own loss, if it is torchvision's or Transformers' and the loader's fields are a "
            f"Detection alone; got fields={fields!r}. Leave out loss=, or pass step=, a function of (model, batch)."
        )
    other = validation if isinstance(validation, Loader) else train
    if other.engine.settings.fields != fields or other.classes != train.classes:
        raise ValueError(f"give both loaders fields={fields!r}, and read their datasets with the same classes=.")
    return step


def _torchvision(model: nn.Module, batch: Any) -> Any:
    # These give predictions in place of losses unless they are training. Their layers stay as they are.
    heads = [part for part in model.modules() if not part.training and _is_head(part)]
    for head in heads:
        head.training = True
    try:
        return sum(model(*batch).values())
    finally:
        for head in heads:
            head.training = False


def _is_head(part: nn.Module) -> bool:
    return any(each.__name__ in _HEADS and each.__module__.startswith("torchvision.") for each in type(part).__mro__)


def _transformers(model: nn.Module, batch: Any) -> Any:
    return model(**batch)["loss"]
