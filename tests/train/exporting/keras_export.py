"""Exports Keras models into the current folder, with what they predicted, for test_keras_export.py."""

import json
from pathlib import Path

import keras
import numpy as np
from keras import layers

import stoker
from stoker import transforms as T
from stoker.keras import Feed


@keras.saving.register_keras_serializable()
class Doubled(layers.Layer):
    def call(self, x):
        return 2 * x


class Tagger(keras.Model):
    def __init__(self):
        super().__init__()
        self.embed, self.drop, self.score = layers.Embedding(20, 3), layers.Dropout(0.5), layers.Dense(2)

    def call(self, tokens, training=False):
        return {"tags": self.score(self.drop(self.embed(tokens), training=training))}


def two_inputs(middle):
    image, size = keras.Input((4, 4, 3)), keras.Input((2,))
    both = layers.Concatenate()([layers.Flatten()(image), middle(size)])
    return keras.Model([image, size], layers.Dense(2)(layers.Dropout(0.5)(layers.BatchNormalization()(both))))


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    data = stoker.read_images("train.csv", path="file", labels="pet")
    steps = T.Resize((4, 4)), T.Normalize(), T.Standardize(["height", "width"]), T.Stack(["height", "width"])
    data = data.transform(*T.fit(data, *steps))
    loader = stoker.Loader(data, 8, fields=(("image", "features"), "label"))
    expected = {}
    middles = {"plain": layers.ReLU(), "custom": Doubled(), "lambda": layers.Lambda(lambda x: x + 1)}
    for name, middle in middles.items():
        model, plain = two_inputs(middle), name == "plain"
        if plain:
            model.compile("sgd", lambda y, scores: keras.losses.sparse_categorical_crossentropy(y, scores, True))
            model.fit(Feed(loader), verbose=0)
        expected[name] = np.asarray(model(list(loader.batch(0, 0)[0]), training=False)).tolist()
        stoker.train.export(model, Feed(loader), name, onnx=plain, saved_model=plain)
        if plain:
            stoker.train.export(model, loader, name, saved_model=True)

    tagger = Tagger()
    stoker.train.export(tagger, stoker.from_arrays(tokens=[[1, 2], [3, 4, 5]]).cast(tokens=stoker.Sequence()), "tagger")
    expected["tagger"] = [np.asarray(tagger(np.array([row]))["tags"][0]).tolist() for row in ([7], [1, 2, 3, 4, 5])]
    words = keras.Sequential([keras.Input((), dtype="string"), layers.StringLookup(vocabulary=["dog", "cat"])])
    stoker.train.export(words, stoker.from_arrays(**{"my pet": ["cat", "dog"]}), "words", saved_model=True)
    expected["registered"] = list(keras.saving.get_custom_objects())
    Path("expected.json").write_text(json.dumps(expected))
