import click


@click.command()
def schema_command() -> None:
    """Print the JSON Schema of canaryone.yaml.

    Save it, and start the config with `# yaml-language-server: $schema=canaryone.schema.json`.
    """
    from canaryone.suite import config_schema

    click.echo(config_schema(), nl=False)
