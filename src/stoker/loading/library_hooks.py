"""What other libraries look for on a loader. None of it is for users."""

from typing import Any, NoReturn

from stoker.integrations.keras.call import check_not_given_to_keras
from stoker.integrations.lightning import BatchSamplerView, check_not_overfitting
from stoker.loading.engine import Engine
from stoker.orders.sequential import Sequential


class LibraryHooks:
    """Answers Lightning, and explains itself to libraries that take a loader for something else."""

    engine: Engine

    @property
    def batch_sampler(self) -> BatchSamplerView:
        """Only what Lightning looks for here."""
        return BatchSamplerView(self.engine.settings.batch_size, self.engine.cursor.announce)

    @property
    def sampler(self) -> NoReturn:
        """Explains itself to code that would build another loader from this one's parts."""
        check_not_overfitting(not isinstance(self.engine.settings.order, Sequential))
        raise AttributeError(
            "a stoker.Loader has no sampler: it shuffles, shards and resumes by itself. "
            "In place of sampler.set_epoch, call loader.set_epoch or nothing. In place of skip_first_batches, "
            "call accelerator.register_for_checkpointing(loader) before save_state and load_state."
        )

    def __getitems__(self, indices: Any) -> NoReturn:
        """Explains itself to torch's DataLoader, which would batch and shard it again."""
        raise TypeError(
            "a stoker.Loader is not a dataset: it batches and shards by itself, so loop over it directly. "
            "The Hugging Face Trainer takes it with `class Trainer(stoker.torch.TrainerMixin, transformers.Trainer)`."
        )

    def __format__(self, spec: str) -> str:
        """Explains itself to Keras, which formats data that it does not know as it refuses them."""
        check_not_given_to_keras(self)
        return super().__format__(spec)
