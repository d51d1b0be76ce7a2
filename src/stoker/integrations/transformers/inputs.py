"""Making a model's keyword arguments of a loader's batch, as the Hugging Face Trainer's collator would."""

from typing import Any

from stoker.columns.fields import form_in
from stoker.core.errors import DataError
from stoker.core.values import Batch
from stoker.integrations.transformers.collating import Collated
from stoker.integrations.transformers.columns import Columns, Offer
from stoker.integrations.transformers.stacking import Stacked


class Detected:
    """A `Detection`'s batch is the model's arguments already."""

    def __init__(self, trainer: Any, fields: Any, is_default: bool) -> None:
        if getattr(fields, "style", None) != "transformers" or not is_default:
            raise DataError(
                'the Trainer takes fields=stoker.Detection("transformers") alone, whose batches are collated. '
                f"Leave out any data_collator; got fields={fields!r}."
            )
        trainer._set_signature_columns_if_needed()
        self._takes_mask = "pixel_mask" in trainer._signature_columns
        self.settings: dict[str, Any] = {"fields": fields}

    def __call__(self, batch: Batch) -> Batch:
        return {key: part for key, part in batch.items() if key != "pixel_mask" or self._takes_mask}


Inputs = Stacked | Collated | Detected


def inputs_for(trainer: Any, offer: Offer) -> Inputs:
    """What makes the inputs. Its `settings` are those of the loader whose batches it takes."""
    import transformers

    collator = trainer.data_collator
    pads = (
        type(collator) is transformers.DataCollatorWithPadding
        and isinstance(collator.tokenizer, transformers.PreTrainedTokenizerBase)
        and collator.padding in (True, "longest")
        and not collator.pad_to_multiple_of
    )
    stacks = pads or collator is transformers.default_data_collator
    stacks = stacks or type(collator) is transformers.DefaultDataCollator
    if form_in(offer.fields):
        return Detected(trainer, offer.fields, stacks)
    columns = Columns(trainer, offer)
    return Stacked(trainer, columns, collator.tokenizer if pads else None) if stacks else Collated(collator, columns)
