"""What each kind of job takes besides its data set and partners. The client imports these too."""

from pydantic import BaseModel, ConfigDict, Field

from veilboost_common.node.names import Name
from veilboost_common.training_options import TrainOptions


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class AlignParameters(Parameters):
    export: bool = Field(False, description="Keep the common ids as the job's output.")


class TrainParameters(Parameters):
    model: Name = Field(description="The name to store the model under.")
    options: TrainOptions = TrainOptions()
    validation: Name | None = Field(None, description="This node's validation data set.")
    validation_with: dict[Name, Name] = Field(
        {},
        description="A partner's validation data set. By default, the one that it trains on.",
    )
    replace: bool = Field(False, description="Train anew even if the model exists.")


class PredictParameters(Parameters):
    model: Name = Field(description="The stored model.")
