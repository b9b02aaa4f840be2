"""phisim plan"""

from pathlib import Path
from typing import Annotated

import typer

from phisim.analysis.model import plan_model
from phisim.analysis.presets import FAMILIES
from phisim.cli.output import AsJson, Output, check_output, print_json, save
from phisim.formats.models import BUNDLED
from phisim.plans.shards import BUCKET_BYTES
from phisim.views.of_analysis import model_view


def plan(
    model: Annotated[
        str,
        typer.Argument(
            help="A checkpoint (.safetensors, .pt, .pth, .bin, .pdparams), its index or their"
            f" folder; a list of shapes, or a file of one; or one of {', '.join(BUNDLED)}."
        ),
    ],
    shards: Annotated[int, typer.Option(help="Audit each of this many ranks' shares.")] = 1,
    sharding: Annotated[
        str, typer.Option(help="flat (a stretch of one buffer each) or rows (of every tensor).")
    ] = "flat",
    bucket_bytes: Annotated[
        str, typer.Option(help="The size of the buckets in which flat shards are sent.")
    ] = BUCKET_BYTES,
    preset: Annotated[
        list[str] | None,
        typer.Option(
            help=f"A planner, a family ({', '.join(FAMILIES)}) or all. Exit with 1 if it would"
            " lose work.",
            show_default="one of each family",
        ),
    ] = None,
    json: AsJson = False,
    output: Output = None,
) -> None:
    """What will a fused optimizer do with my model?"""
    check_output(output, Path(model))
    result = plan_model(
        model, shards, sharding=sharding, presets=preset or None, bucket_bytes=bucket_bytes
    )
    if json:
        print_json(result.as_dict())
    else:
        print(result)
    if output:
        save(model_view(result), output)
    raise typer.Exit(int(bool(preset) and result.loses_work))
