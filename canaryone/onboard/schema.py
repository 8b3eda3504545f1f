"""The config's JSON Schema, for editors."""

import json

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from canaryone.config.fields import OneOrMore
from canaryone.suite import Config


class _WithShortForms(GenerateJsonSchema):
    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        full = super().function_before_schema(schema)
        return {"anyOf": [full, full["items"]]} if schema["function"]["function"] is OneOrMore.func else full

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def config_schema() -> str:
    schema = Config.model_json_schema(schema_generator=_WithShortForms)
    agent = schema["$defs"]["Agent"]
    schema["$defs"]["Agent"] = {"anyOf": [agent["properties"]["name"]["anyOf"][0], agent]}
    return json.dumps({"$schema": _WithShortForms.schema_dialect, **schema}, indent=2) + "\n"
