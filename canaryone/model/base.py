"""The bases of what canaryone stores, and of what people type."""

from pydantic import (
    BaseModel,
    ConfigDict,
)


class Record(BaseModel):
    """Written as JSON, and read back."""

    # JSON has no infinity, and a stored file must be strict JSON.
    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="null")


class Section(BaseModel):
    """A mapping in a file that people type: an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )
