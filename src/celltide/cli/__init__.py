"""The command line. Commands import their work when they run, so that `--help` is quick."""

import typer


def group(text: str) -> typer.Typer:
    return typer.Typer(
        help=text,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


app = group("Federated traffic forecasting for mobile networks.")


def main() -> None:
    app()
