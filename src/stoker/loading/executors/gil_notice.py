"""Saying that processes would help, where the user's Python keeps threads from running side by side."""

import logging

from stoker.core.redaction import redacted
from stoker.loading.batch.making import Made
from stoker.loading.executors.trials import Window

# Processes take a second or two to start, and each row has to be worth sending back.
_EVIDENCE_SECONDS = 5.0
HEAVY_ROW_SECONDS = 100e-6
_LONG_WAIT_SHARE = 0.3


class GilNotice:
    """It speaks once in a program. It logs, since a warning that depends on timing would make others' tests flaky."""

    given = False

    def __init__(self) -> None:
        self._forget()

    def note(self, made: Made, used: float, waited: float, cpu: float) -> None:
        """Take in a batch whose rows the user's code has worked on, with its times as a `Window` has them."""
        window, stages = self._window, made.work.seconds
        window.used += used
        window.waited += waited
        window.cpu += cpu
        window.making += sum(stages.values())
        self._users += sum(stages.get(stage, 0.0) for stage in made.work.users_stages)
        self._rows += made.real
        if window.waited < _EVIDENCE_SECONDS:
            return
        has_one_core = 0.6 * window.waited < window.cpu < 1.25 * window.seconds
        is_heavy = self._users > window.making / 2 and window.cpu > HEAVY_ROW_SECONDS * self._rows
        if has_one_core and is_heavy and window.waited > _LONG_WAIT_SHARE * window.seconds and not GilNotice.given:
            GilNotice.given = True
            stage = max(made.work.users_stages, key=lambda name: stages.get(name, 0.0))
            logging.getLogger("stoker").warning(
                "stoker: the loop waits for batches %.0f%% of the time, and threads do not help, since your Python "
                'code in %s holds the GIL. Loader(..., executor="processes") would run it on several cores.',
                100 * window.waited / window.seconds,
                "the dataset" if stage == "read" else redacted(stage),
            )
        self._forget()

    def _forget(self) -> None:
        self._window, self._users, self._rows = Window(), 0.0, 0
