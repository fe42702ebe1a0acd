"""The settings of a screening job. The command line and the RPCs are derived from this model."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MIN_ROWS = 50
MIN_EVENTS = 10
MAX_FEATURES = 200_000
MAX_IV_BINS = 64
MAX_GROUP_SIZE = 64
# The cost of `dcov` is quadratic in its sample.
MAX_SAMPLE_ROWS = 4_000
BLIND_SAMPLE_ROWS = 2_000

Method = Literal["ranks", "dcov", "iv"]

_ONLY_FOR = {
    "iv": ("bins", "min_iv"),
    "dcov": ("sampling", "sample_rows", "group_size", "min_group_size", "group_alpha"),
}


class ScreenOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    method: Method = Field(
        default="ranks",
        description="`ranks` tests every feature on all rows, `dcov` tests groups of features on "
        "a sample, and `iv` gives weight of evidence and information value.",
    )
    fdr: float = Field(
        default=0.05, gt=0, lt=1, description="The false-discovery rate to allow in the selection."
    )
    bins: int = Field(
        default=10, ge=2, le=MAX_IV_BINS, description="`iv`: bins besides that of missing values."
    )
    min_iv: float = Field(
        default=0.02, ge=0, description="`iv`: the least information value that is selected."
    )
    sampling: Literal["blind", "case-control"] = Field(
        default="blind",
        description="`dcov`: `blind` ignores the labels. `case-control` keeps every event, and so "
        "tells the partner that the rows outside the sample are controls.",
    )
    control_rate: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="`case-control`: the share of controls kept. By default as many as events.",
    )
    sample_rows: int | None = Field(
        default=None,
        ge=MIN_ROWS,
        le=MAX_SAMPLE_ROWS,
        description=f"`dcov`: the most rows in the sample. By default {BLIND_SAMPLE_ROWS:,}, or "
        f"{MAX_SAMPLE_ROWS:,} for `case-control`.",
    )
    group_size: int = Field(
        default=16, ge=1, le=MAX_GROUP_SIZE, description="`dcov`: features in a first group."
    )
    min_group_size: int = Field(
        default=1,
        ge=1,
        le=MAX_GROUP_SIZE,
        description="`dcov`: halving stops at this size, and each feature left is then tested.",
    )
    group_alpha: float = Field(
        default=0.2, gt=0, lt=1, description="`dcov`: the chance that a useless group passes."
    )
    seed: int = Field(
        default=0, ge=0, lt=2**53, description="Fixes the sample of `dcov`; nothing else is random."
    )

    @model_validator(mode="after")
    def _refuse_what_cannot_work(self) -> Self:
        for method, names in _ONLY_FOR.items():
            for name in names:
                changed = getattr(self, name) != ScreenOptions.model_fields[name].default
                if changed and self.method != method:
                    raise ValueError(f"--{name.replace('_', '-')} needs --method {method}")
        if self.control_rate is not None and self.sampling != "case-control":
            raise ValueError("--control-rate needs --sampling case-control")
        if self.min_group_size > self.group_size:
            raise ValueError("--min-group-size cannot exceed --group-size")
        return self
