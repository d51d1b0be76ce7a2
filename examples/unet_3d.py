"""Train a 3-D U-Net on scans in which the structures are small, with a weight for each voxel.

Usage: python examples/unet_3d.py [FOLDER] [--masks FOLDER] [--spacing 1] [--epochs 10] [--one-hot]

With --masks, both folders hold NIfTI files, which are resampled to one spacing. Otherwise FOLDER has a .npy file a
scan, shaped (depth, height, width, 2): the scan, and its mask of class numbers. Without it, scans are generated.
The model trains on patches. The voxels are counted a few scans at a time, so the folder may exceed memory.
"""

import argparse

import keras
import numpy as np
from keras import layers

import stoker
from stoker import transforms as T

SIZE, PATCH = (24, 24, 24), (16, 16, 16)


def generated(count: int = 16) -> stoker.Dataset:
    rng, grid = np.random.default_rng(0), np.stack(np.indices((24, 24, 24)), axis=-1)
    masks = np.stack([np.linalg.norm(grid - centre, axis=-1) < 5 for centre in rng.uniform(5, 19, (count, 3))])
    return stoker.from_arrays(array=np.stack([rng.normal(masks, 0.7), masks], axis=-1).astype(np.float32))


def unet(classes: int) -> keras.Model:
    """For volumes whose sides are even."""
    volume = keras.Input((None, None, None, 1))
    fine = layers.Conv3D(8, 3, padding="same", activation="relu")(volume)
    coarse = layers.Conv3D(16, 3, strides=2, padding="same", activation="relu")(fine)
    coarse = layers.Conv3D(16, 3, padding="same", activation="relu")(coarse)
    both = layers.Concatenate()([layers.Conv3DTranspose(8, 2, strides=2, activation="relu")(coarse), fine])
    return keras.Model(volume, layers.Dense(classes, activation="softmax")(both))


def main(argv: list[str] | None = None) -> tuple[keras.Model, stoker.Loader, dict[str, float]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--masks", help="the folder of the masks of NIfTI scans")
    parser.add_argument("--spacing", type=float, default=1, help="the millimetres that NIfTI scans are resampled to")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--one-hot", action="store_true", help="give the model its masks one-hot")
    options = parser.parse_args(argv)

    if options.masks:
        data = stoker.read_nifti(options.folder, masks=options.masks).transform(T.Resample(options.spacing))
    else:
        data = stoker.read_npy(options.folder) if options.folder else generated()
        data = data.transform(T.SplitChannels("array", {"volume": 0, "mask": 1}))
        data = data.cast(volume=stoker.Volume(), mask=stoker.Mask(dtype="uint8")).transform(T.Resize(SIZE))
    # Each scan is scaled by its own mean and deviation, before any part of it is cut out.
    train, validation = data.transform(T.NormalizeIntensity()).split(0.75, 0.25)
    # Both number the masks' values from 0, so that masks of 0 and 255 work too.
    encoding = T.OneHot("mask") if options.one_hot else T.Ordinal("mask")
    steps = T.fit(train, encoding, T.ClassWeights("mask"))
    fields = ("volume", "mask", "weight")
    patches = train.patches(PATCH, 2).transform(T.RandomDepthFlip(), *steps)
    loader = stoker.Loader(patches, 2, shuffle=True, fields=fields)
    held_out = stoker.Loader(validation.transform(T.CenterCrop(SIZE), *steps), 2, fields=fields)
    print("class weights:", ", ".join(f"{weight:.3f}" for weight in steps[-1].weights))

    keras.utils.set_random_seed(0)
    model = unet(len(steps[-1].weights))
    loss = "categorical_crossentropy" if options.one_hot else "sparse_categorical_crossentropy"
    model.compile(keras.optimizers.Adam(0.005), loss, weighted_metrics=["accuracy"])
    model.fit(stoker.keras.Feed(loader), epochs=options.epochs, verbose=2)
    return model, held_out, model.evaluate(stoker.keras.Feed(held_out), return_dict=True, verbose=2)


if __name__ == "__main__":
    try:
        main()
    except stoker.StokerError as error:
        raise SystemExit(f"error: {error}") from None
