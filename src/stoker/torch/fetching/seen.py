"""What a loader's loops have met, in this process and in its workers."""

from dataclasses import dataclass, field

from stoker.integrations.pillow import Tally


@dataclass(eq=False)
class Seen:
    batches: int = 0
    #: The time that the batches took to make.
    seconds: float = 0
    pictures: Tally = field(default_factory=Tally)
    #: How many tensors were made in the fused pass.
    tensors: int = 0
    #: A conversion, and the crop or resize of tensors that followed it.
    early: tuple[str, str] | None = None
    #: Another library's function that has read an image.
    reader: str | None = None
    #: How many more batches the loop gets before the listeners are told. None once they have been.
    untold: int | None = 4

    def add(self, other: "Seen") -> None:
        self.batches += other.batches
        self.seconds += other.seconds
        self.pictures.add(other.pictures)
        self.tensors += other.tensors
        self.early, self.reader = other.early or self.early, other.reader or self.reader
