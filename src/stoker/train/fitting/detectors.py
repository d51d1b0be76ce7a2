"""The steps of detectors, which find their own loss."""

from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

from torch import nn

from stoker.core.errors import some
from stoker.loading.loader import Loader

_HEADS = ("GeneralizedRCNN", "RegionProposalNetwork", "RoIHeads", "RetinaNet", "FCOS", "SSD")
#: In the R-CNNs, in RetinaNet and FCOS, in SSD, and in Transformers' models.
_CLASS_COUNTS = (
    "roi_heads.box_predictor.cls_score.out_features",
    "head.classification_head.num_classes",
    "head.classification_head.num_columns",
    "config.num_labels",
)


def detector_step(model: nn.Module, train: Loader, validation: Loader | None, loss: Any) -> Callable[[Any, Any], Any]:
    fields = train.engine.settings.fields
    step = {"torchvision": _torchvision, "transformers": _transformers}.get(getattr(fields, "style", ""))
    if step is None or loss is not None:
        raise TypeError(
            "fit takes a detector's own loss, if it is torchvision's or Transformers' and the loader's fields are a "
            f"Detection alone; got fields={fields!r}. Leave out loss=, or pass step=, a function of (model, batch)."
        )
    other = validation if isinstance(validation, Loader) else train
    if other.engine.settings.fields != fields:
        raise ValueError(f"give the validation loader fields={fields!r} too.")
    if other.classes != train.classes:
        first, second = (some(map(repr, loader.classes or ()), 12) or "without names" for loader in (train, other))
        raise ValueError(f"training has the classes {first}, and validation {second}. Read both with the same classes.")
    _check_model(model, train, fields.style)
    return step


def _check_model(model: nn.Module, loader: Loader, style: str) -> None:
    """Refuse what would end in a bare error inside the model, or on a GPU in a failed assertion."""
    heads = list(filter(_is_head, model.modules()))
    due = "torchvision" if heads else "transformers" if type(model).__module__.startswith("transformers.") else style
    if due != style:
        raise ValueError(f"{type(model).__name__} takes fields=stoker.Detection({due!r}), not {style!r}.")
    has = loader.engine.workers.targeting.columns
    for key, predictor in {"masks": "mask_predictor", "keypoints": "keypoint_predictor"}.items():
        if key not in has and any(getattr(head, predictor, None) is not None for head in heads):
            raise ValueError(f"the model learns {key}, and the dataset has none. For COCO, pass read_coco({key}=True).")
    for place in _CLASS_COUNTS:
        with suppress(AttributeError):
            if (count := attrgetter(place)(model)) < len(loader.classes or ()):
                raise ValueError(
                    f"the model has {count} classes, and the loader numbers {len(loader.classes or ())}"
                    f"{', with the background' * bool(heads)}. Give the model len(loader.classes) of them."
                )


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
