"""Pass a batch through Transformers' DETR, take a few steps on it, and put its boxes back on the original pictures.

Usage: python examples/detr.py [PATH] [--steps 30]

PATH is a COCO, YOLO or VOC dataset, or one split of it. Without it, a few pictures are generated.
The model is a tiny one with random weights. `DetrForObjectDetection.from_pretrained` gives one that takes the same
batches. It needs Transformers and SciPy.
"""

import argparse

import numpy as np
import torch
from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, ResNetConfig

import stoker
from stoker import transforms as T


def tiny_detr(classes: list[str]) -> DetrForObjectDetection:
    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], out_indices=[2])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
    config = DetrConfig(backbone_config=backbone, num_queries=20, id2label=dict(enumerate(classes)), **sizes)
    return DetrForObjectDetection(config)


def main(argv: list[str] | None = None) -> tuple[list[float], list[dict]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?")
    parser.add_argument("--steps", type=int, default=30)
    options = parser.parse_args(argv)

    data = stoker.read(options.path) if options.path else generated()
    # The pictures keep their shapes. The loader normalises them, pads them to one size, and gives `pixel_mask`.
    data = data.transform(T.RandomHorizontalFlip(), T.Resize(64, max_size=128))
    loader = stoker.Loader(data, 4, shuffle=True, to="torch", device="auto", fields=stoker.Detection("transformers"))
    batch = next(iter(loader))

    torch.manual_seed(0)
    model = tiny_detr(loader.classes).to(loader.device)
    optimizer, losses = torch.optim.AdamW(model.parameters(), 0.001), []
    for _ in range(options.steps):
        loss = model(**batch).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        print(f"loss {losses[-1]:.3f}")

    with torch.no_grad():
        outputs = model.eval()(**batch)
    results = loader.coco_results(batch, DetrImageProcessor().post_process_object_detection(outputs, threshold=0))
    print("the surest prediction:", max(results, key=lambda result: result["score"]))
    return losses, results


def generated() -> stoker.Dataset:
    """A red or a green square on each of four pictures of different widths."""
    images = [np.zeros((100, 100 + 20 * number, 3), np.uint8) for number in range(4)]
    for number, image in enumerate(images):
        image[20:60, 20 * number : 20 * number + 40, number % 2] = 255
    boxes = [[[20 * number, 20, 40, 40]] for number in range(4)]
    data = stoker.from_arrays(image=images, boxes=boxes, labels=[[0], [1], [0], [1]])
    return data.cast(
        image=stoker.Image(), boxes=stoker.Boxes("xywh"), labels=stoker.PerObject(classes=["red", "green"])
    )


if __name__ == "__main__":
    try:
        main()
    except stoker.StokerError as error:
        raise SystemExit(f"error: {error}") from None
