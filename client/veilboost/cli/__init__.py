"""The command line. A command's module is imported only when that command is used."""

import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from veilboost.cli.output import note
from veilboost.spellings import ABSENT, respelt
from veilboost_common.errors import InputError, VeilboostError

# Each command's module and summary. The command is the module's attribute of the same name.
_COMMANDS = {
    "demo": ("demonstration", "Train and score between two generated banks."),
    "simulate": ("simulation", "Run all the parties on this machine, from their files."),
    "init": ("node", "Create a node: its settings, keys and card."),
    "trust": ("node", "Trust a partner's card."),
    "untrust": ("node", "Stop trusting a partner."),
    "rekey": ("node", "Replace the node's keys and card."),
    "serve": ("node", "Run the node."),
    "status": ("node", "Show the node, its fingerprint and its partners."),
    "health": ("node", "Exit with status 0 only if the node answers."),
    "dataset": ("datasets", "Add, list, show and remove data sets."),
    "policy": ("policies", "Show and set what partners may do with a data set."),
    "align": ("alignment", "Count or export the ids shared with partners."),
    "screen": ("screening", "Select the features on which the label depends."),
    "train": ("training", "Train a model with partners, or alone."),
    "predict": ("scoring", "Score a data set."),
    "score": ("online", "Score one id at once."),
    "report": ("reporting", "Write a model's report as one HTML page."),
    "models": ("models", "List, show and delete models."),
    "export": ("exporting", "Export shares of a model, and merge them for XGBoost."),
    "selections": ("screening", "List, show and delete selections of features."),
    "jobs": ("jobs", "List, show, follow, cancel and resume jobs."),
    "audit": ("ledger", "Show what each job disclosed, to whom and when."),
}

_BAD_PATHS = (FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)


def _respell(word: str) -> str:
    return respelt(word.replace("-", "_")).replace("_", "-")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return getattr(import_module(f"veilboost.cli.{_COMMANDS[cmd_name][0]}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            advice = ABSENT.get(error.option_name.lstrip("-").replace("-", "_"))
            if advice and error.ctx and error.ctx.info_name == "train":
                raise click.UsageError(f"{error.message} {advice}", error.ctx) from None
            raise
        except _BAD_PATHS as error:
            raise InputError(f"cannot use {error.filename}: {error.strerror}") from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


@click.group(
    cls=_LazyGroup,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "token_normalize_func": _respell,
        "max_content_width": 100,
    },
)
@click.version_option(package_name="veilboost")
def veilboost() -> None:
    """Boosted trees on columns that two organisations cannot share."""


def main() -> None:
    # gRPC's own log would repeat, less clearly, what our errors say.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Or pydantic would read the metadata of every installed package, to look for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    try:
        veilboost(prog_name="veilboost")
    except VeilboostError as error:
        note(f"Error: {error}")
        sys.exit(error.exit_status)
    except Exception as error:
        if os.environ.get("VEILBOOST_TRACEBACK"):
            raise
        cause = error if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
        note(f"Error: {cause}")
        sys.exit(1)
    finally:
        gc.freeze()  # the exit would otherwise search every loaded library for garbage
