"""Numbers and names as the report writes them."""

import math

from ampcast.quantities import Unit

_NONE = "\N{EN DASH}"

WEATHER_TITLES = {
    "temperature_c": "Temperature, °C",
    "humidity_pct": "Humidity, %",
    "wind_speed_ms": "Wind speed, m/s",
    "irradiance_wm2": "Irradiance, W/m²",
}


def amount(value: float | None, unit: Unit = "unknown") -> str:
    """Three significant digits, never with an exponent."""
    if value is None or not math.isfinite(value):
        return _NONE
    value = float(f"{round(value, 6) + 0.0:.3g}" if abs(value) < 1000 else value)
    decimals = min(max(2 - math.floor(math.log10(abs(value))), 0), 6) if value else 0
    return f"{value:,.{decimals}f}" + ("" if unit == "unknown" else f"\N{NO-BREAK SPACE}{unit}")


def percent(share: float | None, decimals: int = 0) -> str:
    return _NONE if share is None or not math.isfinite(share) else f"{share:z,.{decimals}%}"


def decimal(value: float | None, decimals: int = 2) -> str:
    return _NONE if value is None or not math.isfinite(value) else f"{value:z,.{decimals}f}"


def change(gain: float) -> str:
    """An error against its rival's."""
    if not math.isfinite(gain):
        return _NONE
    return "about the same" if abs(gain) < 0.005 else f"{abs(gain):,.0%} {'lower' if gain > 0 else 'higher'}"


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def axis_title(quantity: str, unit: Unit) -> str:
    return quantity if unit == "unknown" else f"{quantity}, {unit}"
