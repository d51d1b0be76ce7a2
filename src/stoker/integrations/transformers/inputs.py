"""Making a model's keyword arguments of a loader's batch, as the Hugging Face Trainer's collator would."""

from typing import Any

from stoker.integrations.transformers.collating import Collated
from stoker.integrations.transformers.columns import Columns, Offer
from stoker.integrations.transformers.stacking import Stacked

Inputs = Stacked | Collated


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
    columns = Columns(trainer, offer)
    return Stacked(trainer, columns, collator.tokenizer if pads else None) if stacks else Collated(collator, columns)
