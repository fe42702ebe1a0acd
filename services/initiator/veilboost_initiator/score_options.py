"""What scoring can add to each row's score. The flags of `predict` derive from this model."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_REASONS = 100

ReasonOrder = Literal["strongest", "raising", "lowering"]


class ScoreOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    reasons: int = Field(
        default=0, ge=0, le=MAX_REASONS, description="How many of each row's reasons to list."
    )
    reason_order: ReasonOrder = Field(
        default="strongest",
        description="`raising` lists only what raised the score, as for a refusal, and `lowering` "
        "only what lowered it.",
    )
    scorecard: bool = Field(
        default=False,
        description="Add `points`, which fall as the score rises. The next three imply it.",
    )
    base_points: float | None = Field(
        default=None, description="The points at the base odds. By default 600."
    )
    base_odds: float | None = Field(
        default=None, gt=0, description="Negative rows to each positive one. By default 50."
    )
    pdo: float | None = Field(
        default=None, gt=0, description="The points that double the odds. By default 20."
    )

    @model_validator(mode="after")
    def _refuse_what_cannot_work(self) -> Self:
        if self.reason_order != "strongest" and not self.reasons:
            raise ValueError("--reason-order needs --reasons")
        return self

    @property
    def scale(self) -> dict[str, float] | None:
        """What was given of the scorecard's scale, or None if no points are wanted."""
        given = self.model_dump(include={"base_points", "base_odds", "pdo"}, exclude_none=True)
        return given if given or self.scorecard else None
