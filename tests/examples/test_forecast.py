import numpy as np
import pandas as pd
import pytest

from examples import forecast

pytestmark = pytest.mark.usefixtures("workplace")


def test_a_file_listed_newest_first_is_forecast_in_real_units(capsys):
    frame = pd.DataFrame(forecast.generated())
    known, future = frame[: -forecast.AHEAD], frame["power"][-forecast.AHEAD :]
    known[::-1].to_csv("power.csv", index=False)

    bundle = forecast.main(["power.csv"])

    predicted = bundle.predict(known.tail(forecast.PAST))
    # The noise has a deviation of 50, and the series one of 600.
    np.testing.assert_allclose(predicted, [future], atol=200)
    assert str(predicted[0].round(1)) in capsys.readouterr().out
