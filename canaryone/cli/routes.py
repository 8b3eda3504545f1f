"""`canaryone routes`"""

from pathlib import Path

import click

from canaryone.cli.options import config_option, json_option
from canaryone.errors import CannotRun


@click.command()
@click.argument("words", nargs=-1, required=True)
@click.option(
    "-n", "--limit", default=40, type=click.IntRange(min=1), metavar="N", help="Routes to show. Default: 40."
)
@click.option("--refresh", is_flag=True, help="Fetch the catalogs even if they are under a day old.")
@json_option
@config_option
def routes_command(
    words: tuple[str, ...], limit: int, refresh: bool, as_json: bool, config: Path | None
) -> None:
    """Show each route and host that serves a model, with its price.

    WORDS are parts of the model's name, as in `canaryone routes kimi k3`. It searches the providers that have
    a key or a lane; with none, the public catalogs of OpenRouter and Vercel.
    """
    from canaryone.providers import catalog
    from canaryone.providers.credentials import nearby_keys, nearby_lanes
    from canaryone.report.offers import offers_json, print_offers
    from canaryone.words import safe

    found = catalog.search(words, nearby_keys(config), nearby_lanes(config), refresh)
    for problem in found.problems:
        click.echo(safe(problem), err=True)
    if found.problems and not found.offers:
        raise CannotRun("Nothing matches in the catalogs that could be read. Mend the above, and try again.")
    if as_json:
        click.echo(offers_json(found))
    elif found.offers:
        print_offers(found.offers, limit)
    else:
        click.echo(
            "No model's name holds all of these words. Try fewer, or add a key with `canaryone keys set`."
        )
