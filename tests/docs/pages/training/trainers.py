import accelerate
import lightning
import numpy as np
import torch
import torchmetrics
import transformers

import stoker

pixels = np.random.default_rng(0).random((100, 8, 8, 3), np.float32)
data, held_out = stoker.from_arrays(image=pixels, label=np.arange(100) % 2).cast(image=stoker.Image()).split(0.7, 0.3)


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.accuracy = torch.nn.Linear(192, 2), torchmetrics.MeanMetric()

    def forward(self, images):
        return self.layer(images.flatten(1))

    def training_step(self, batch, n):
        return torch.nn.functional.cross_entropy(self(batch["image"]), batch["label"])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


accelerator, resuming = accelerate.Accelerator(), False
model = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
pretrained = transformers.ViTForImageClassification(transformers.ViTConfig(image_size=8, patch_size=4, **small))
