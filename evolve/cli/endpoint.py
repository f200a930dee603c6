"""The command `evolve endpoint`."""

from typing import Annotated, Any

from typer import Option

from evolve.cli.app import Output, command
from evolve.cli.data import data_options, data_source
from evolve.cli.evaluation import model_options, strategy_options
from evolve.errors import InputError


@command("endpoint", strategy=strategy_options, answerer=model_options, reading=data_options)
def endpoint(
    strategy: dict[str, Any],
    answerer: dict[str, Any],
    port: Annotated[int, Option(metavar="N", help="The port to listen on; 0 takes one that is free.")],
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but loopback needs a key in EVOLVE_ENDPOINT_KEY.")
    ] = "127.0.0.1",
    data: Annotated[
        str | None, Option(metavar="DATA", help="The study's question set, if the strategy needs it.")
    ] = None,
    *,
    reading: dict[str, Any],
) -> Output:
    """Serve a strategy as an OpenAI-compatible model, until Ctrl-C."""
    from evolve.evaluation.endpoint.server import serve_endpoint

    if reading and not data:
        raise InputError(
            "Flags such as --column say how to read the study's question set. Give it with --data."
        )
    source = data_source(data, reading) if data else None
    use = serve_endpoint(model=answerer, port=port, host=host, data=source, **strategy)
    return use, str(use)
