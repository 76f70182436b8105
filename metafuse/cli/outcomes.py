"""How a command ends: warnings and errors on standard error, and the exit code."""

import warnings
from typing import Any

import click

from metafuse.errors import InputError, InputWarning, MetafuseError, printable


class Commands(click.Group):
    FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

    def invoke(self, context: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", InputWarning)
                warnings.showwarning = lambda message, *_, **__: say("warning", message)
                return super().invoke(context)
        except MetafuseError as error:
            say("error", error)
            context.exit(self.BAD_INPUT if isinstance(error, InputError) else self.FAILED)
        except SystemExit as error:  # commands end through click, so only a plugin raises this
            say("error", f"a plugin called sys.exit({error.code!r}) before the command had finished")
            context.exit(self.FAILED)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            context.exit(self.INTERRUPTED)


def say(kind: str, message: object) -> None:
    label = click.style(f"{kind}:", fg={"error": "red", "warning": "yellow"}.get(kind), bold=True)
    click.echo(f"{label} {printable(str(message))}", err=True)
