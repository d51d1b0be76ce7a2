"""Built-in steps, for `Dataset.transform`. They take torchvision's names and arguments."""

from stoker.transforms.colour.adjusting import ColorJitter, GaussianBlur, Grayscale, RandomGrayscale, RandomSolarize
from stoker.transforms.colour.channels import SplitChannels
from stoker.transforms.colour.erasing import RandomErasing
from stoker.transforms.colour.intensity import NormalizeIntensity, RescaleIntensity
from stoker.transforms.colour.normalize import IMAGENET_MEAN, IMAGENET_STD, Normalize
from stoker.transforms.detection.distort import RandomPhotometricDistort
from stoker.transforms.detection.iou_crop import RandomIoUCrop
from stoker.transforms.detection.mosaic import Mosaic
from stoker.transforms.detection.sanitize import SanitizeBoundingBoxes
from stoker.transforms.detection.scaling import Letterbox, RandomShortestSize, ScaleJitter
from stoker.transforms.detection.zoom_out import RandomZoomOut
from stoker.transforms.fitting import fit
from stoker.transforms.geometry.affine import RandomAffine, RandomRotate90, RandomRotation
from stoker.transforms.geometry.aspect import CropToAspect
from stoker.transforms.geometry.crop import CenterCrop, RandomCrop, RandomResizedCrop
from stoker.transforms.geometry.flip import RandomDepthFlip, RandomHorizontalFlip, RandomVerticalFlip
from stoker.transforms.geometry.pad import PadToSize
from stoker.transforms.geometry.patch import RandomPatch
from stoker.transforms.geometry.resample import Resample
from stoker.transforms.geometry.resize import Resize
from stoker.transforms.mixing.auto_augment import AutoAugment
from stoker.transforms.mixing.blending import CutMix, MixUp
from stoker.transforms.mixing.choosing import RandomApply, RandomChoice
from stoker.transforms.mixing.policies import RandAugment, TrivialAugmentWide
from stoker.transforms.mixing.timm_rand_augment import TimmRandAugment
from stoker.transforms.saving import from_json, load, save, to_json
from stoker.transforms.tabular.bucketize import Bucketize
from stoker.transforms.tabular.cast import Cast
from stoker.transforms.tabular.categories import OneHot, Ordinal
from stoker.transforms.tabular.class_weights import ClassWeights
from stoker.transforms.tabular.frame import Frame
from stoker.transforms.tabular.impute import Impute
from stoker.transforms.tabular.scaling import MinMax, Standardize
from stoker.transforms.tabular.stack import Stack
from stoker.transforms.text.vocabulary import Vocabulary
from stoker.transforms.views import Views
from stoker.transforms.wrap import Wrap

__all__ = [
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "AutoAugment",
    "Bucketize",
    "Cast",
    "CenterCrop",
    "ClassWeights",
    "ColorJitter",
    "CropToAspect",
    "CutMix",
    "Frame",
    "GaussianBlur",
    "Grayscale",
    "Impute",
    "Letterbox",
    "MinMax",
    "MixUp",
    "Mosaic",
    "Normalize",
    "NormalizeIntensity",
    "OneHot",
    "Ordinal",
    "PadToSize",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomDepthFlip",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomIoUCrop",
    "RandomPatch",
    "RandomPhotometricDistort",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resample",
    "RescaleIntensity",
    "Resize",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "SplitChannels",
    "Stack",
    "Standardize",
    "TimmRandAugment",
    "TrivialAugmentWide",
    "Views",
    "Vocabulary",
    "Wrap",
    "fit",
    "from_json",
    "load",
    "save",
    "to_json",
]
