import numpy as np
import pytest

from examples import jax_resume

pytestmark = pytest.mark.usefixtures("workplace")


def test_a_run_that_is_stopped_within_and_between_epochs_ends_as_an_unbroken_one():
    unbroken = jax_resume.main(["--run", "unbroken"])

    stops = [int(jax_resume.main(["--steps", str(steps)])["step"]) for steps in (17, 62, 63, 200)]
    resumed, again = jax_resume.main([]), jax_resume.main([])

    assert stops == [17, 62, 63, 200]
    assert unbroken["step"] == resumed["step"] == again["step"] == 5 * (2000 // 32)
    assert resumed["weights"].tolist() == unbroken["weights"].tolist()
    np.testing.assert_allclose(resumed["weights"], [2, -1, 0.5], atol=0.05)
