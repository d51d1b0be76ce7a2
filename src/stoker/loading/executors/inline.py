"""Making each batch on the consumer's thread, when it is asked for."""

from stoker.loading.batch.delivery import Delivery
from stoker.loading.batch.making import Made
from stoker.loading.plan.schedule import Schedule


class Inline:
    """For `workers=0`, and for data so cheap that a thread would only add to its time."""

    def __init__(self, maker: Delivery, schedule: Schedule) -> None:
        self._maker, self._schedule = maker, schedule

    def take(self, n: int) -> Made:
        return self._maker.make(self._schedule.job(n))

    def stop(self) -> None:
        """Nothing is under way between two batches."""
