"""Options that take a number."""

import math
from typing import Any

import click


class NumberRange(click.FloatRange):
    """click's own range lets `nan` through, since no comparison with it holds."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


EFFORT = NumberRange(0.01, 4)

seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="The same seed gives the same result."
)
