"""What one partner may do with one data set. The flags of `policy set` derive from this model."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Operation = Literal["align", "screen", "train", "predict"]


class Policy(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    operations: list[Operation] = Field(
        ["align", "screen", "train", "predict"], description="The kinds of job that are allowed."
    )
    min_common_rows: int = Field(
        500, ge=1, description="The fewest common rows on which to align, screen or train."
    )
    max_partner_ids: int = Field(
        50_000_000, ge=1, description="The most ids that the partner may bring to one job."
    )
    max_trees: int = Field(10_000, ge=1, description="The most trees in one model.")
    max_rows_scored_per_day: int = Field(
        50_000_000, ge=0, description="The most rows scored in any 24 hours."
    )
    feature_release: Literal["none", "alias", "name"] = Field(
        "none",
        description="What the partner learns of the features that it screens or that splits use.",
    )
    allow_open: bool = Field(
        False, description="Allow --split-search open, which shows the partner per-bin sums."
    )
    allow_multiway: bool = Field(
        False,
        description="With allow_open, allow id3 and c45, which show each split's number of "
        "branches and which rows lack its value.",
    )
    open_budget: float = Field(
        0.02, ge=0, description="Sums that `open` may ever show, for each bin and common row."
    )
    screening_budget: float = Field(
        0.02, ge=0, description="Sums that screening may ever show, for each feature and row."
    )
    monotone: dict[str, Literal[-1, 0, 1]] = Field(
        {},
        description="COLUMN=+1 makes scores never fall as the column rises, and -1 never rise. "
        "0 lifts the constraint.",
    )
