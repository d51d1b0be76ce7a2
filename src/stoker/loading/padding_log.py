"""Keeping track of the rows of a batch that are not real: repeats, and substitutes for samples that failed."""

from stoker.core.errors import SampleError, warn
from stoker.loading.batch.making import Made


class PaddingLog:
    def __init__(self, max_errors: int, warns: bool = True) -> None:
        self._max_errors, self._warns = max_errors, warns
        #: The first failure of each sample, by its row.
        self.failures: dict[int | None, SampleError] = {}

    def note(self, made: Made, unseen: bool) -> None:
        """Record a padded batch's failures. Warn once of padding that is `unseen`, which the consumer would count."""
        for error in made.errors:
            # A traceback would keep the batch's pixels alive.
            cause: BaseException | None = error
            while cause is not None:
                cause = cause.with_traceback(None).__cause__ or cause.__context__
            self.failures.setdefault(error.index, error)
            if len(self.failures) > self._max_errors:
                message = (
                    f"more than max_errors={self._max_errors} samples failed; see loader.errors. The last: {error}"
                )
                raise SampleError(message, index=error.index, file=error.file, step=error.step) from error.__cause__
        if unseen and self._warns:
            self._warns = False
            what = "a substitute for a sample that failed (see loader.errors)" if made.errors else "repeats as filler"
            warn(f'a batch holds {what}. To leave such rows out of metrics, add "valid" to fields.')
