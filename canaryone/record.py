"""The base of everything that canaryone writes as JSON and reads back."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # JSON has no infinity, and a stored file must be strict JSON.
    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="null")
