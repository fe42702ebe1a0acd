"""Turns pydantic's reports into the one-sentence errors that users see."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from veilboost_common.errors import InputError

Settings = TypeVar("Settings", bound=BaseModel)


def validated(model: type[Settings], values: Mapping[str, Any], file: object = None) -> Settings:
    """Settings are named as flags, or as keys if they come from a `file`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors(include_input=False):
            # Training's options are nested in a job's parameters, but flags of their own.
            names = [part for part in fault["loc"] if isinstance(part, str) and part != "options"]
            message = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                message = "there is no such setting"
            if names:
                name = names[0] if file else "--" + names[0].replace("_", "-")
                message = f"{' '.join([name, *names[1:]])}: {message}"
            faults.append(message)
        raise InputError((f"{file}: " if file else "") + "; ".join(faults)) from None
