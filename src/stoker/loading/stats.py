"""Where a loader's time went."""

from dataclasses import dataclass, field

from stoker.loading.batch.making import Made


@dataclass
class Stats:
    """Totals over the batches that this rank has been delivered. Printing them gives a short table.

    Args:
        batches: How many batches.
        samples: How many samples, not counting padding and substitutes for those that failed.
        wait_seconds: How long loops waited for batches.
        consumer_seconds: How long loops spent between batches, as on training steps.
        stage_seconds: The time of each stage, such as reading or a transform, added up over the workers.
        decoded: How many images each decoder took: "native" (JPEG), "libdeflate" (PNG), "libwebp",
            "numpy" (plain BMP and TIFF) or "pillow".
        workers: How many workers were last in use; 0 if the loop's own thread made the batches.
    """

    batches: int = 0
    samples: int = 0
    wait_seconds: float = 0.0
    consumer_seconds: float = 0.0
    stage_seconds: dict[str, float] = field(default_factory=dict)
    decoded: dict[str, int] = field(default_factory=dict)
    workers: int = 0

    @property
    def wait_share(self) -> float:
        """The share of the loop's time that the consumer waited."""
        total = self.wait_seconds + self.consumer_seconds
        return self.wait_seconds / total if total else 0.0

    def _record(self, made: Made, waited: float) -> None:
        self.batches += 1
        self.samples += made.real
        self.wait_seconds += waited
        stages = self.stage_seconds
        for stage, seconds in made.work.seconds.items():
            stages[stage] = stages.get(stage, 0.0) + seconds
        for name, count in made.work.counts.items():
            self.decoded[name] = self.decoded.get(name, 0) + count

    def __str__(self) -> str:
        lines = [
            f"{self.samples:,} samples in {self.batches:,} batches on {self.workers} workers; "
            f"waited {self.wait_seconds:.2f} s ({self.wait_share:.0%} of the loop)"
        ]
        stages = sorted(self.stage_seconds.items(), key=lambda item: -item[1])
        lines += [
            f"  {stage:<24}{1e6 * seconds / max(self.samples, 1):>10,.1f} us a sample" for stage, seconds in stages
        ]
        if self.decoded:
            lines.append("  decoded: " + ", ".join(f"{count:,} {name}" for name, count in self.decoded.items()))
        return "\n".join(lines)
