"""What a loader's loops have met, in this process and in its workers."""

from dataclasses import dataclass, field

from stoker.integrations.pillow import Tally


@dataclass(eq=False)
class Seen:
    batches: int = 0
    #: How many of them took long enough to be worth a worker, and how many less time than a worker needs to send one.
    slow: int = 0
    quick: int = 0
    pictures: Tally = field(default_factory=Tally)
    #: How many tensors stoker made from images.
    tensors: int = 0
    #: A conversion, and the crop or resize of tensors that followed it.
    early: tuple[str, str] | None = None
    #: Another library's function that has read an image.
    reader: str | None = None
    #: How many batches the program has got while `stoker run` waits to report.
    delivered: int = 0

    def add(self, other: "Seen") -> None:
        self.batches += other.batches
        self.slow += other.slow
        self.quick += other.quick
        self.pictures.add(other.pictures)
        self.tensors += other.tensors
        self.early, self.reader = other.early or self.early, other.reader or self.reader
