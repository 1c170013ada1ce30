"""The training options of `retrain` and `fleet`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ampcast.bundle.manifest import MEMBERS
from ampcast.site.config import SiteConfig
from ampcast_trainer.plan import TrainingPlan, parse_members, plan_for

FOLDER = click.Path(file_okay=False, path_type=Path)

Planner = Callable[[SiteConfig], TrainingPlan]


def plan_options(command: Callable[..., None]) -> Callable[..., None]:
    """Passes them on as `planner`."""

    @click.option("--models", default=",".join(MEMBERS), show_default=True, help="A comma list of the models to blend.")
    @click.option("--no-vmd", is_flag=True, help="Leave out the decomposition.")
    @click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="The same seed gives the same model.")
    @click.option("--effort", type=click.FloatRange(0.01, 4), default=1.0, help="Scales the work; 0.1 is a trial.")
    @click.option("--tflite", is_flag=True, help="Export to TFLite as well as ONNX.")
    @functools.wraps(command)
    def with_planner(models: str, no_vmd: bool, seed: int, effort: float, tflite: bool, **options: Any) -> None:
        changes: dict[str, Any] = {"vmd": not no_vmd, "seed": seed, "effort": effort, "tflite": tflite}
        members = TrainingPlan(members=parse_members(models)).members
        command(planner=functools.partial(plan_for, members=members, **changes), **options)

    return with_planner
