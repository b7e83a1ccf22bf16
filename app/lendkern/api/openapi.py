"""The parts of the OpenAPI document that FastAPI cannot derive: bodies that routes read."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from lendkern.api.problems import InferenceError, ProblemDocument
from lendkern.json_types import JsonObject

DESCRIPTION = """\
Train a credit model on past loans, and get explained, recorded decisions.

Press **Authorize** and enter a key. The examples work as they stand: train `retail` first, then
score with it. Their loans are made up.
"""
FILE = {"type": "string", "format": "binary"}

_REFERENCE = "#/components/schemas/{model}"
_BODY_MODELS: set[type[BaseModel]] = {ProblemDocument, InferenceError}


def json_body(model: type[BaseModel], example: Any) -> JsonObject:
    """Describe a JSON body, and register its model for the document's schemas."""
    _BODY_MODELS.add(model)
    schema = {"$ref": _REFERENCE.format(model=model.__name__)}
    return {"application/json": {"schema": schema, "example": example}}


def form_body(required: list[str], **parts: JsonObject) -> JsonObject:
    schema = {"type": "object", "required": required, "properties": parts}
    return {"multipart/form-data": {"schema": schema}}


def json_text(description: str, example: str) -> JsonObject:
    """Describe a form's part that holds JSON text."""
    return {"type": "string", "description": f"JSON text: {description}", "examples": [example]}


def request_body(content: JsonObject) -> JsonObject:
    return {"required": True, "content": content}


def download(*media_types: str) -> dict[int | str, JsonObject]:
    """Describe a reply that is a file."""
    return {200: {"content": {media_type: {"schema": FILE} for media_type in media_types}}}


def complete_document(app: FastAPI) -> None:
    """Make the app's OpenAPI document include the registered schemas, security and examples."""
    derive = app.openapi

    def document() -> JsonObject:
        if app.openapi_schema is None:
            components = derive()["components"]
            models = sorted(_BODY_MODELS, key=lambda model: model.__name__)
            _, definitions = models_json_schema(
                [(model, "validation") for model in models], ref_template=_REFERENCE
            )
            components["schemas"] = definitions["$defs"] | components["schemas"]
            components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            for operations in derive()["paths"].values():
                for operation in operations.values():
                    content = operation.get("requestBody", {}).get("content", {})
                    if (body := content.get("application/json")) and "example" not in body:
                        body["example"] = _example(body["schema"], components["schemas"])
        return derive()

    app.openapi = document  # type: ignore[method-assign]


def _example(schema: JsonObject, models: JsonObject) -> Any:
    """Build a minimal example from the required fields and those that have examples.

    Left to itself, /docs would fill in every optional field, even those that exclude others.
    """
    if examples := schema.get("examples", schema.get("enum")):
        return examples[0]
    model = models[schema["$ref"].rpartition("/")[2]]
    return {
        name: _example(field, models)
        for name, field in model["properties"].items()
        if "examples" in field or name in model.get("required", ())
    }
