"""One step: from a batch to its loss, and from the loss to new weights."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional

from stoker.train.fitting.job import Job
from stoker.train.fitting.pairing import Pairing


class Outcome(NamedTuple):
    loss: torch.Tensor
    #: What the loss is a mean over: the number of rows or of values, or the weight of their classes.
    weight: float | torch.Tensor
    #: The output and the target, if the step gave them.
    pair: list[Any]


class Stepper(nn.Module):
    """The user's step as a module. DDP and autocast wrap this, so the model itself is left untouched."""

    def __init__(self, model: nn.Module, loss: Callable[..., Any] | None, step: Callable[..., Any] | None) -> None:
        super().__init__()
        if getattr(loss, "reduction", None) == "sum":
            raise ValueError('fit needs a mean loss, to weigh batches of different sizes. Leave out reduction="sum".')
        self.model, self.loss, self.step = model, loss, step
        self._pairing = None if loss is None else Pairing(loss)

    def forward(self, get_batch: Callable[[], Any], rows: int) -> Outcome:
        # DDP would move a batch that it could see to the GPU, with the lengths that must stay on the CPU.
        batch = get_batch()
        result = self._usual_step(batch) if self.step is None else self.step(self.model, batch)
        loss, *pair = result if isinstance(result, tuple) and len(result) == 3 else (result,)
        if not isinstance(loss, torch.Tensor):
            raise TypeError(f"a step gives its loss as a tensor, or (loss, output, target); got {type(loss).__name__}.")
        weight = rows and (loss.numel() if loss.ndim else self._weight(pair[1], rows) if pair else rows)
        return Outcome(loss.mean(), weight, [part.detach() if torch.is_tensor(part) else part for part in pair])

    def _usual_step(self, batch: Any) -> tuple[Any, Any, Any]:
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise TypeError(
                'with loss=, a batch must be (inputs, target). Give the loaders fields=("image", "label") or the '
                "like, or pass step=, a function of (model, batch)."
            )
        inputs, target = batch
        if isinstance(inputs, Mapping):
            output = self.model(**inputs)
        else:
            output = self.model(*inputs) if isinstance(inputs, tuple) else self.model(inputs)
        assert self.loss is not None and self._pairing is not None
        output = self._pairing.output_for(output, target)
        return self.loss(output, target), output, target

    def _weight(self, target: Any, rows: int) -> float | torch.Tensor:
        loss = self.loss
        if loss in (functional.cross_entropy, functional.nll_loss):
            loss = nn.NLLLoss()
        if not isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss) or loss.reduction != "mean":
            return rows
        if target.is_floating_point():
            return rows
        counted = target != loss.ignore_index
        # Picking by a mask would wait for the GPU.
        return (counted if loss.weight is None else loss.weight[(target * counted).long()] * counted).sum()


class Learner:
    """The model, and all that changes its weights."""

    def __init__(
        self, job: Job, stepper: Stepper, optimizer: Any, scheduler: Any, pace: str | None, clip_norm: float | None
    ) -> None:
        self.stepper, self.model = stepper.to(job.device), stepper.model
        self.optimizer, self.scheduler = optimizer, scheduler
        self.scaler = job.accelerator.scaler or torch.amp.GradScaler("cpu", enabled=False)
        self._job, self.pace, self.clip_norm = job, pace, clip_norm
        if optimizer.state and job.device.type != "cpu":
            # This moves the state after the weights. Adagrad makes its own at once, wherever they were then.
            optimizer.load_state_dict(optimizer.state_dict())
        if not self.model.training:
            stepper.train()
        # Layers that the user has put in evaluation mode, such as frozen batch normalisation, stay in it.
        self._frozen = [module for module in stepper.modules() if not module.training]
        if job.size > 1 and not job.lag:
            # DDP warns when it looks for unused parameters and finds none. But finding one makes it wait for a GPU.
            stepper.register_parameter("unused", nn.Parameter(torch.zeros(1, device=job.device)))
        self._shared = job.accelerator.prepare_model(stepper)

    def forward(self, batch: Any, rows: int) -> Outcome:
        try:
            return (self._shared if self.stepper.training else self.stepper)(lambda: batch, rows)
        except ValueError as error:
            if "more than 1 value per channel" in str(error):
                error.add_note('Batch normalisation needs two rows. Give the training loader remainder="drop".')
            raise

    def train_mode(self) -> None:
        # A module may do more in `train` than set its flag, such as freeze layers or take merged weights apart.
        self.stepper.train()
        for module in self._frozen:
            module.training = False

    def update(self, loss: torch.Tensor, share: float | torch.Tensor) -> None:
        """Take a step. `share` is this rank's part of the global batch."""
        self.optimizer.zero_grad()
        # DDP takes the plain mean of the ranks' gradients.
        self.scaler.scale(loss if self._job.size == 1 else loss * (share * self._job.size)).backward()
        if self.clip_norm is not None:
            self.scaler.unscale_(self.optimizer)
            weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
            nn.utils.clip_grad_norm_(weights, self.clip_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.pace == "step":
            self.scheduler.step()

    def skip(self, loss: torch.Tensor) -> None:
        """Pass over a batch in which nothing counts. DDP expects a backward pass after each forward one."""
        torch.autograd.backward(loss)
        self.optimizer.zero_grad()

    def share_buffers(self) -> None:
        """Give all ranks rank 0's running statistics, so that they judge and keep one and the same model."""
        if self._job.size > 1:
            names = {name for name, _ in self.model.named_buffers(remove_duplicate=False)}
            own = {name: value for name, value in self.model.state_dict().items() if name in names}
            first = self._job.on_first(lambda: {name: value.cpu() for name, value in own.items()})
            for name, value in first.items():
                own[name].copy_(value)

    def end_epoch(self, monitored: float) -> None:
        if self.pace == "plateau":
            self.scheduler.step(monitored)
        elif self.pace == "epoch":
            self.scheduler.step()
