"""What each kind of job takes besides its data set and partners. The client imports these too."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from veilboost_common.node.names import Name
from veilboost_common.screening_options import ScreenOptions
from veilboost_common.training_options import TrainOptions
from veilboost_initiator.score_options import ScoreOptions


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class AlignParameters(Parameters):
    export: bool = Field(False, description="Keep the common ids as the job's output.")


class ScreenParameters(Parameters):
    selection: Name = Field(description="The name to store the selection under.")
    options: ScreenOptions = ScreenOptions()
    replace: bool = Field(False, description="Screen anew even if the selection exists.")


class TrainParameters(Parameters):
    model: Name = Field(description="The name to store the model under.")
    options: TrainOptions = TrainOptions()
    selection: Name | None = Field(None, description="Use only this selection's features.")
    validation: Name | None = Field(None, description="This node's validation data set.")
    validation_with: dict[Name, Name] = Field(
        {},
        description="A partner's validation data set. By default, the one that it trains on.",
    )
    replace: bool = Field(False, description="Train anew even if the model exists.")
    baseline: bool | None = Field(
        None,
        description="Also train without partners, for the report. By default, only if there are "
        "validation rows.",
    )

    @model_validator(mode="after")
    def _refuse_what_cannot_work(self) -> Self:
        fraction = self.options.validation_fraction
        if self.validation_with and not self.validation:
            raise ValueError("--validation-with needs --validation")
        if self.validation and fraction:
            raise ValueError("give --validation or --validation-fraction, not both")
        if self.options.early_stopping_rounds and not (self.validation or fraction):
            raise ValueError("--early-stopping-rounds needs --validation or --validation-fraction")
        return self


class PredictParameters(Parameters):
    model: Name = Field(description="The stored model.")
    options: ScoreOptions = ScoreOptions()
    test: bool = Field(False, description="Judge the model on the labels, for its report.")
