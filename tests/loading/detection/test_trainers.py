import copy

import pytest
import torch
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead

import stoker
from stoker import transforms as T
from tests.loading.detection.scenes import BOXES, loader_of, scenes


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def detector(sort, classes):
    backbone = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.BatchNorm2d(8))
    backbone.out_channels = 8
    anchors = AnchorGenerator(((16,),), ((1.0,),))
    if sort == "RetinaNet":
        return detection.RetinaNet(backbone, classes, 48, 96, anchor_generator=anchors)
    heads = {"mask_head": nn.Identity(), "mask_predictor": nn.Conv2d(8, classes, 1)}
    heads |= {"box_head": TwoMLPHead(8 * 49, 16), "box_predictor": FastRCNNPredictor(16, classes)}
    return detection.MaskRCNN(backbone, None, 48, 96, rpn_anchor_generator=anchors, **heads)


def detr(classes):
    import transformers

    sizes = {"embedding_size": 8, "hidden_sizes": [8], "depths": [1], "out_indices": [1]}
    config = transformers.DetrConfig(
        backbone_config=transformers.ResNetConfig(**sizes),
        d_model=16,
        num_queries=4,
        num_labels=classes,
        **{f"{part}_{name}": 1 for part in ("encoder", "decoder") for name in ("layers", "ffn_dim")},
    )
    return transformers.DetrForObjectDetection(config)


@pytest.mark.parametrize("sort", ["MaskRCNN", "RetinaNet", "DETR"])
def test_fit_trains_a_detector_on_its_own_loss(sort):
    style = "transformers" if sort == "DETR" else "torchvision"
    train, validation = (loader_of(scenes(further=True), style, size, to="torch") for size in (2, 1))
    model = detr(len(train.classes)) if sort == "DETR" else detector(sort, len(train.classes))

    optimizer = torch.optim.Adam(model.parameters(), 3e-4)
    history = stoker.train.fit(model, optimizer, train, validation, epochs=4, verbose=False)

    assert history.rows[-1]["val_loss"] < history.rows[0]["val_loss"]
    assert not any(part.training for part in model.modules())
    if sort != "DETR":
        assert model.backbone[1].num_batches_tracked == 2 * history.best_epoch
        batch = validation.batch(0, 0)
        found = model(batch[0])
        assert len(validation.coco_results(batch, found)) == found[0]["labels"].count_nonzero()


def test_fit_and_export_refuse_what_they_cannot_do(tmp_path):
    model, data = nn.Linear(1, 1), scenes().transform(T.Resize((32, 32)))
    optimizer, loader = torch.optim.SGD(model.parameters()), loader_of(data, to="torch")

    with pytest.raises(TypeError, match="pass step="):
        stoker.train.fit(model, optimizer, loader_of(data, "yolo", to="torch"), epochs=1)
    with pytest.raises(TypeError, match="Leave out loss="):
        stoker.train.fit(model, optimizer, loader, epochs=1, loss=nn.MSELoss())
    with pytest.raises(ValueError, match="training has the classes '', 'cat', 'dog'"):
        stoker.train.fit(model, optimizer, loader, loader_of(scenes(("dog", "cat")), to="torch"), epochs=1)
    with pytest.raises(stoker.StokerError, match="cannot export with fields=Detection"):
        stoker.train.export(model, loader, tmp_path / "model")


@pytest.mark.parametrize(
    ("build", "fields", "message"),
    [
        (lambda: detector("RetinaNet", 2), stoker.Detection("torchvision"), "has 2 classes, and the loader numbers 3"),
        (lambda: detr(1), stoker.Detection("transformers"), "has 1 classes, and the loader numbers 2"),
        (lambda: detector("MaskRCNN", 3), stoker.Detection("torchvision"), "masks=True"),
        (lambda: detector("RetinaNet", 3), stoker.Detection("transformers"), r"takes .*Detection\('torchvision'\)"),
        (lambda: detr(2), stoker.Detection("torchvision"), r"takes .*Detection\('transformers'\)"),
        (lambda: detector("RetinaNet", 3), None, "fields=stoker.Detection"),
    ],
)
def test_fit_refuses_a_detector_that_does_not_suit_its_loader(build, fields, message):
    model, loader = build(), stoker.Loader(scenes(), to="torch", fields=fields)

    with pytest.raises((TypeError, ValueError), match=message):
        stoker.train.fit(model, torch.optim.SGD(model.parameters()), loader, epochs=1)


def test_the_trainer_trains_and_keeps_every_object_of_a_short_batch(tmp_path):
    import transformers

    class Trainer(stoker.torch.TrainerMixin, transformers.Trainer):
        pass

    model, sizes = detr(2), {"per_device_train_batch_size": 2, "per_device_eval_batch_size": 2}
    arguments = transformers.TrainingArguments(tmp_path, max_steps=2, eval_do_concat_batches=False, **sizes)
    loader = loader_of(scenes().subset([2, 1, 0]), "transformers", 2, to="torch")
    trainer, before = Trainer(model, arguments, train_dataset=loader), copy.deepcopy(model)

    trainer.train()
    labels = trainer.predict(loader).label_ids

    assert not torch.equal(model.class_labels_classifier.weight, before.class_labels_classifier.weight)
    assert [len(own["boxes"]) for batch in labels for own in batch] == list(map(len, BOXES[::-1]))
    found = [{"boxes": [[0, 0, 1, 1]], "labels": [1], "scores": [1]}]
    assert loader.coco_results({"labels": labels[1]}, found)[0]["bbox"] == [0, 0, 100, 40]


@pytest.mark.parametrize("style", ["torchvision", "transformers", "yolo"])
@pytest.mark.filterwarnings("error:Trying to infer the `batch_size`")
def test_lightning_weighs_a_batch_by_its_samples(style):
    import lightning

    class Counting(lightning.LightningModule):
        def validation_step(self, batch, number):
            self.log("number", float(number))

    loader = loader_of(scenes().transform(T.Resize((32, 32))), style, 2, to="torch")
    quiet = {"logger": False, "enable_progress_bar": False, "accelerator": "cpu"}

    (logged,) = lightning.Trainer(**quiet).validate(Counting(), loader, verbose=False)

    assert logged["number"] == pytest.approx(1 / 3)
