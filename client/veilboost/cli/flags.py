"""What commands share: --json, --home, and flags derived from the models that declare settings."""

import functools
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click
from pydantic import BaseModel

from veilboost.cli.output import Output, note
from veilboost_common.errors import InputError

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(path_type=Path)

home_flag = click.option(
    "--home",
    type=PATH,
    metavar="DIR",
    default="~/.veilboost",
    envvar="VEILBOOST_HOME",
    show_default=True,
    show_envvar=True,
    help="The node's directory.",
)


def prints(function: Callable[..., Output]) -> Callable[..., None]:
    """Adds --json, and prints what the command returns."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
    @functools.wraps(function)
    def command(as_json: bool, **arguments: Any) -> None:
        function(**arguments).show(as_json)

    return command


def operates(function: Callable[..., Output]) -> Callable[..., None]:
    """Adds --home and --json, and passes the command a Client of that node."""

    @home_flag
    @functools.wraps(function)
    def command(home: Path, **arguments: Any) -> Output:
        from veilboost.client import Client

        with Client(home) as client:
            return function(client, **arguments)

    return prints(command)


def model_flags(
    model: type[BaseModel],
    into: str,
    skip: Collection[str] = (),
    *,
    prefix: str = "",
    optional: bool = False,
) -> Decorator:
    """Adds a flag for each field. The command gets those that were given as one dict, `into`."""
    fields = {prefix + n: field for n, field in model.model_fields.items() if n not in skip}

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def command(*client: Any, **arguments: Any) -> Any:
            values = {name.removeprefix(prefix): arguments.pop(name) for name in fields}
            given = {name: value for name, value in values.items() if value is not None}
            return function(*client, **arguments, **{into: given})

        for name, field in reversed(fields.items()):
            flag, help = "--" + name.replace("_", "-"), field.description or ""
            if not field.is_required() and field.default not in (None, "", [], {}):
                default = field.default
                help += f"  [default: {','.join(default) if type(default) is list else default}]"
            if field.annotation is bool:
                flag += f"/--no-{flag[2:]}"
            settings = _settings(field.annotation)
            if field.is_required() and not optional:
                settings["required"] = True
                settings.pop("default", None)
            click.option(flag, name, help=help, **settings)(command)
        return command

    return decorate


def _settings(annotation: Any) -> dict[str, Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return _settings(next(kind for kind in arguments if kind is not NoneType))
    if origin is Literal:
        return {"type": click.Choice(arguments), "default": None}
    if origin is list and get_origin(arguments[0]) is Literal:
        metavar = ",".join(get_args(arguments[0]))
        return {"multiple": True, "metavar": metavar, "callback": _words}
    if origin is list:
        return {"multiple": True, "callback": lambda _, __, given: list(given) or None}
    if origin is dict:
        metavar = "COLUMN=" + "|".join(map(str, get_args(arguments[1])))
        return {"multiple": True, "metavar": metavar, "callback": assignments}
    return {"type": annotation, "default": None}


def _words(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    return " ".join(given).replace(",", " ").split() if given else None


def assignments(
    _: click.Context, flag: click.Parameter, given: tuple[str, ...]
) -> dict[str, Any] | None:
    signs = {"+1": 1, "1": 1, "0": 0, "-1": -1}
    pairs = {}
    for text in given:
        name, _equals, value = text.rpartition("=")
        if not name:
            raise click.BadParameter(f"{text!r} is not {flag.metavar}")
        pairs[name] = signs.get(value.strip(), value.strip())
    return pairs or None


def partner_flag(flag: str, name: str, help: str) -> Decorator:
    return click.option(
        flag, name, multiple=True, metavar="PARTNER:DATASET", callback=_partners, help=help
    )


def _partners(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Mapping[str, str]:
    partners: dict[str, str] = {}
    for text in given:
        name, _colon, dataset = text.partition(":")
        if not (name and dataset):
            raise click.BadParameter(f"{text!r} is not PARTNER:DATASET")
        if name in partners:
            raise click.BadParameter(f"{name} is named twice")
        partners[name] = dataset
    return partners


def check_table(path: Path, detach: bool = False) -> None:
    from veilboost_common.datasets.export import check_format

    if detach:
        note("A detached job writes no file. Fetch it with `veilboost jobs output ID --output`.")
    check_format(path)
    check_writable(path)


def check_writable(path: Path) -> None:
    """Fail before a long job, not after it."""
    if path.is_dir() or not path.absolute().parent.is_dir():
        reason = "it is a directory" if path.is_dir() else "its directory does not exist"
        raise InputError(f"cannot write {path}: {reason}")
