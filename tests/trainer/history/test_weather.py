import numpy as np
import pytest

from tests.trainer.history.samples import TOWN, check, lines, moments

LOAD = lines("time,town_a", lambda t, a, _: f"{t},{a}")


@pytest.mark.parametrize(
    ("header", "cells", "column", "value"),
    [
        ("Temp (°F)", "68", "temperature_c", 20),
        ("Air temperature", "293.15", "temperature_c", 20),
        ("Temp max,Oil temp,Ambient temp", "30,70,20", "temperature_c", 20),
        ("RH", "0.6", "humidity_pct", 60),
        ("Wind speed [km/h],Wind gust [km/h]", "36,90", "wind_speed_ms", 10),
        ("wind_mph", "10", "wind_speed_ms", 4.4704),
        ("windspeed_north,windspeed_east", "-3,4", "wind_speed_ms", 5),
        ("GHI", "500", "irradiance_wm2", 500),
    ],
)
@pytest.mark.parametrize("named_as_weather", [False, True])
def test_weather_comes_in_the_forecasters_units(folder, header, cells, column, value, named_as_weather):
    path = folder.text(lines(f"time,{header},pressure", lambda t, *_: f"{t},{cells},1013"), "met.csv")
    records = folder.read(LOAD, weather=(path,)) if named_as_weather else folder.read(LOAD, path)
    check(records, town_a=TOWN)
    assert list(records.history.weather) == [column]
    np.testing.assert_allclose(records.history.weather[column], value)


def test_a_temperature_that_cannot_be_celsius_needs_its_unit(folder):
    text = lines("time,town_a,Temperature", lambda t, a, _: f"{t},{a},77")
    assert "--temperature-unit" in folder.refusal(text)
    assert folder.read(text, temperature_unit="F").history.weather["temperature_c"][0] == pytest.approx(25)


def test_coarse_weather_is_interpolated_but_not_across_a_gap_and_reaches_past_the_load(folder):
    rows = [f"{t},{3 * index}" for index, t in enumerate(moments(8, 180)) if index != 4]
    path = folder.text("\n".join(["time,temperature_c", *rows]), "met.csv")
    history = folder.read(lines("time,town_a", lambda t, a, _: f"{t},{a}", 5), weather=(path,)).history
    np.testing.assert_allclose(history.weather["temperature_c"][:16], [*range(10), 9, 9, np.nan, np.nan, np.nan, 15])
    assert history.length == 5


def test_weather_may_keep_another_clock(folder):
    text = lines("time,town_a,temperature_c", lambda t, a, _: f"{t},{a},{t.hour}")
    assert folder.read(text, zone="Africa/Nairobi", weather_timezone="UTC").history.weather["temperature_c"][3] == 0


def test_a_weather_file_without_weather_is_refused(folder):
    assert "has no weather" in folder.refusal(LOAD, weather=(folder.text(LOAD, "met.csv"),))
