import math
import re

import pytest

from examples import simclr

pytestmark = pytest.mark.usefixtures("workplace")


def test_views_learn_to_find_their_partners_and_the_features_tell_classes_apart(capsys):
    accuracy = simclr.main(["--epochs", "8"])

    losses = list(map(float, re.findall(r"loss ([\d.]+)", capsys.readouterr().out)))
    assert len(losses) == 8
    # Guessing among the 63 other views of a batch costs their logarithm.
    assert losses[-1] < min(losses[0], math.log(63)) - 0.25
    assert accuracy >= 0.6
