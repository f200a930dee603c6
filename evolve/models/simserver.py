"""The command line of `python -m evolve.models.simserver`."""

import asyncio
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from evolve.config.yaml import read_yaml
from evolve.data.reader import read_items
from evolve.errors import InputError
from evolve.models.simulated.landscape import Landscape
from evolve.models.simulated.model import Simulator
from evolve.models.simulated.server import FAULTS, SimServer

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.command()
def main(
    data: Annotated[Path, Argument(help="The items that it will be asked about.")],
    # An option takes one value, so the later words of `--faults 500 429` arrive as arguments.
    more_faults: Annotated[list[str] | None, Argument(hidden=True, metavar="FAULT")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on; 0 is a free one.")] = 0,
    slots: Annotated[int, Option(min=1, help="Calls answered at once.")] = SimServer.slots,
    latency: Annotated[float, Option(min=0, help="Seconds for each call.")] = 0,
    image_cache: Annotated[
        int, Option(min=0, help="Images cached by uuid; 0 for no uuids.")
    ] = SimServer.image_cache,
    error_rate: Annotated[float, Option(min=0, max=1, help="The share of requests that fail.")] = 0,
    faults: Annotated[str, Option(help=f"How they fail: one or more of {', '.join(FAULTS)}.")] = "500",
    seed: Annotated[int, Option(help="Decides which requests fail.")] = 0,
    landscape: Annotated[Path | None, Option(help="A YAML file with the ground truth.")] = None,
) -> None:
    """Serve the simulator on loopback as the model `simulated`, and print its URL."""
    try:
        truth = Landscape.parse(read_yaml(landscape), str(landscape)) if landscape else Landscape()
        items = read_items(data)
        server = SimServer(
            Simulator(items, truth).answer,
            port=port,
            slots=slots,
            latency=latency,
            image_cache=image_cache,
            options={option for item in items for option in item.options},
            error_rate=error_rate,
            faults=(faults, *(more_faults or ())),
            seed=seed,
            weights=truth.seed,
        )
        asyncio.run(_serve(server))
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        raise typer.Exit(2) from None


async def _serve(server: SimServer) -> None:
    """Serve until SIGINT or SIGTERM."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with server:
        print(server.url, flush=True)
        await stop.wait()


if __name__ == "__main__":
    app(prog_name="python -m evolve.models.simserver")
