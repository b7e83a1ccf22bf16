"""What programs are written against, described in JSON Schema's terms, and what a change breaks."""

import inspect
import typing

import typer
from pydantic import TypeAdapter

from lendkern import KernelCreditClassifier
from lendkern.api.app import create_app
from lendkern.cli import COMMANDS, application
from lendkern.settings import Settings

NULL = {"type": "null"}
LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")


def todays_surface():
    """Each part under the name of its file in a release's folder."""
    return {
        "openapi": create_app().openapi(),
        "commands": dict(_commands(typer.main.get_command(application(COMMANDS)), "lendkern")),
        "settings": {"environment": _settings()},
        "estimator": dict(_methods()),
    }


def breaks(part, then, now):
    """What `now` no longer offers of `then`, in words. Additions are no break."""
    if part == "openapi":
        return list(_document_breaks(then, now))
    return list(Shapes({}, {}).each(then, now, "", is_input=True))


def _object(properties, required):
    return {"type": "object", "properties": properties, "required": required}


def _commands(command, name):
    hints = typing.get_type_hints(inspect.unwrap(command.callback)) if command.callback else {}
    flags, required = {}, []
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    for parameter in command.params:
        schema = TypeAdapter(hints[parameter.name]).json_schema()
        ways = schema.get("anyOf", [schema])
        ways += [way["items"] for way in ways if "items" in way]  # a flag that may repeat need not
        limits = {"minimum": parameter.min, "maximum": parameter.max}
        limits = {word: limit for word, limit in limits.items() if limit is not None}
        shape = {"anyOf": [way | limits for way in ways], "default": parameter.default}
        spellings = [*parameter.opts, *parameter.secondary_opts]
        if parameter in arguments:
            spellings = [f"argument {arguments.index(parameter) + 1}"]
        flags |= dict.fromkeys(spellings, shape)
        required += spellings[:1] * parameter.required
    yield name, _object(flags, required)
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _commands(subcommand, f"{name} {word}")


def _settings():
    schema, prefix = Settings.model_json_schema(), Settings.model_config["env_prefix"]
    variables = {prefix + name.upper(): shape for name, shape in schema["properties"].items()}
    return _object(variables, [prefix + name.upper() for name in schema.get("required", [])])


def _methods():
    for name, method in inspect.getmembers(KernelCreditClassifier, inspect.isfunction):
        if name in vars(KernelCreditClassifier) and (name == "__init__" or name[0] != "_"):
            parameters, required = {}, []
            for place, parameter in enumerate(inspect.signature(method).parameters.values()):
                shape = {} if parameter.kind == parameter.KEYWORD_ONLY else {"x-place": place}
                if parameter.default is parameter.empty:
                    required.append(parameter.name)
                else:
                    shape["default"] = parameter.default
                parameters[parameter.name] = shape
            yield name, _object(parameters, required)


def _document_breaks(then, now):
    """Schemas are compared by their structure, so their names are free to change."""
    shapes = Shapes(then["components"]["schemas"], now["components"]["schemas"])
    for path, operations in then["paths"].items():
        for method, old in operations.items():
            where, new = f"{method.upper()} {path}", now["paths"].get(path, {}).get(method)
            if new is None:
                yield f"{where} is gone"
                continue
            if (old["operationId"], old["tags"]) != (new["operationId"], new["tags"]):
                yield f"{where} has another name"
            keys = old["security"] or ["no key"]
            if new["security"] and any(key not in new["security"] for key in keys):
                yield f"{where} needs another key"
            yield from shapes.each(_inputs(old), _inputs(new), where, is_input=True)
            yield from shapes.each(_replies(old), _replies(new), where, is_input=False)
            if "requestBody" not in old and new.get("requestBody", {}).get("required"):
                yield f"{where} needs a body"


def _inputs(operation):
    named = {f"{p['in']} {p['name']}": p for p in operation.get("parameters", [])}
    required = [name for name, parameter in named.items() if parameter["required"]]
    bodies = operation.get("requestBody", {}).get("content", {})
    return {media: body["schema"] for media, body in bodies.items()} | {
        "parameters": _object({name: p["schema"] for name, p in named.items()}, required)
    }


def _replies(operation):
    return {
        f"{status} {media}": body.get("schema", {})
        for status, reply in operation["responses"].items()
        for media, body in reply.get("content", {"empty": {}}).items()
    }


class Shapes:
    """An input must still take all that it took. A reply must still give all that it gave."""

    def __init__(self, old_components, new_components):
        self._old, self._new = old_components, new_components

    def each(self, old, new, where, is_input):
        for name, shape in old.items():
            if name in new:
                yield from self._compare(shape, new[name], f"{where} {name}".strip(), is_input)
            else:
                yield f"{where} {name} is gone".strip()

    def _compare(self, old, new, where, is_input):
        for word in ("default", "x-place") if is_input else ():
            if word in old and not (word in new and _holds(new[word], old[word])):
                yield f"{where} has another {word}"
        olds, news = _ways(old, self._old), _ways(new, self._new)
        if not is_input and NULL in news and NULL not in olds:
            yield f"{where} may now be null"
        for way in olds:
            tries = [list(self._way(way, other, where, is_input)) for other in news]
            yield from min(
                tries, key=lambda found: (f"{where} has another type" in found, len(found))
            )

    def _way(self, old, new, where, is_input):
        kinds = old.get("type"), new.get("type")
        if kinds[0] != kinds[1] and not (is_input and (kinds == ("integer", "number") or not new)):
            yield f"{where} has another type"
            return
        if "enum" in new and any(value not in new["enum"] for value in old.get("enum", [...])):
            yield f"{where} lost a value"
        before, after = (set(shape.get("required", [])) for shape in (old, new))
        if is_input:
            yield from (f"{where} {name} is now required" for name in after - before)
            yield from (f"{where} has a tighter {word}" for word in _tightened(old, new))
        else:
            yield from (f"{where} {name} may now be absent" for name in before - after)
        yield from self.each(old.get("properties", {}), new.get("properties", {}), where, is_input)
        for inner in ("items", "additionalProperties", "propertyNames"):
            parts = [shape.get(inner, True) for shape in (old, new)]
            if is_input and parts[1] is False and parts[0] is not False:
                yield f"{where} refuses unknown fields"
            elif False not in parts and parts != [True, True]:
                parts = [{} if part is True else part for part in parts]
                yield from self._compare(*parts, f"{where} {inner}", is_input)
        prefixes = (dict(enumerate(shape.get("prefixItems", []))) for shape in (old, new))
        yield from self.each(*prefixes, where, is_input)


def _ways(shape, components):
    """The shape's alternatives, without references or words that constrain nothing."""
    if "$ref" in shape:
        return _ways(components[shape["$ref"].rpartition("/")[2]], components)
    if "anyOf" in shape:
        return [way for option in shape["anyOf"] for way in _ways(option, components)]
    notes = ("title", "description", "default", "examples")
    return [{word: value for word, value in shape.items() if word not in notes}]


def _tightened(old, new):
    yield from (word for word in LOWER if word in new and new[word] > old.get(word, -float("inf")))
    yield from (word for word in UPPER if word in new and new[word] < old.get(word, float("inf")))
    yield from (
        word
        for word in ("pattern", "format", "const")
        if word in new and new[word] != old.get(word)
    )


def _holds(now, then):
    """A default that is an object may gain fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        return all(name in now and _holds(now[name], value) for name, value in then.items())
    return now == then
