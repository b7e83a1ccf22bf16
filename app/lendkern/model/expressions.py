"""Conditions and formulas over an applicant's fields, as checked trees.

rule-engine parses them. It would evaluate one applicant at a time, in decimals, so fields.py
evaluates the tree on whole columns instead.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from lendkern.errors import excerpt
from lendkern.values import FLAG_WORDS, category_key, normalize_text

MAX_LENGTH, MAX_OPERATIONS = 2000, 100

Type = Literal["numeric", "categorical", "flag"]
Tree = tuple[Any, ...]  # an operation, and then its operands
# From a name as written, and whether in backticks, to the field's own name and its type, which is
# None for a column that was never typed. It raises ValueError with the cause.
Resolver = Callable[[str, bool], tuple[str, Type | None]]

_OPERAND = re.compile(
    r"""(?P<text>"[^"]*"|'[^']*')|(?P<quoted>`[^`]+`)|(?P<word>[^\W\d]\w*)"""
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
)
_THOUSANDS = re.compile(r"(?<![\w.])[1-9]\d{0,2}(\.\d\d0|,0\d\d)(?![\w.])")
_KEYWORDS = ("and", "or", "not", "in")
_CONSTANTS = {"true": True, "false": False, "null": None}
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "tdiv": "/"}
_ORDERINGS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_NOUNS = {"numeric": "a number", "categorical": "a category", "flag": "true or false"}
_OFFERED = "There are + - * /, == != < <= > >=, in [...], and, or and not"


class ExpressionError(ValueError):
    def __init__(self, place: int, why: str) -> None:
        super().__init__(f"at position {place + 1}, {why}")


@dataclass(frozen=True)
class Expression:
    tree: Tree
    type: Type
    reads: dict[str, Type]  # each field, and as what
    levels: list[tuple[str, str]]  # the categories that it names, each after its field


def parse(text: str, resolve: Resolver, wanted: Type | None = None) -> Expression:
    """Raises `ExpressionError`. Without `wanted`, the result is a number or a flag."""
    import rule_engine  # its grammar takes a tenth of a second to build

    skeleton, operands = _skeleton(text)
    try:
        root = rule_engine.Rule(skeleton).statement.expression
    except rule_engine.errors.EngineError as error:
        place = getattr(getattr(error, "token", None), "lexpos", None)
        if place is not None:
            why = f"{excerpt(text[place:], 20)!r} cannot stand here. {_OFFERED}"
            raise ExpressionError(place, why) from None
        if isinstance(error, rule_engine.errors.RuleSyntaxError):
            raise ExpressionError(len(text), "it ends too early") from None
        raise ExpressionError(0, "an operation is given the wrong kind of value") from None
    checker = _Checker(iter(operands), resolve)
    term = checker.term(root)
    kind: Type = wanted or ("flag" if term.type == "flag" else "numeric")
    return Expression(checker.as_(kind, term), kind, checker.reads, checker.levels)


def ambiguous_number_in(text: str) -> str | None:
    """What to say of a number in a condition or formula that may be meant in thousands."""
    if (found := _THOUSANDS.search(re.sub(r""""[^"]*"|'[^']*'|`[^`]+`""", " ", text))) is None:
        return None
    read = "two numbers" if "," in found[0] else f"{float(found[0]):g}"
    meant = re.sub(r"\D", "", found[0])
    return f"“{found[0]}” is read as {read}. If you mean {meant}, write it so."


def _skeleton(text: str) -> tuple[str, list[re.Match[str]]]:
    """Each operand becomes `v`, in its place. Names can then be any, and nothing is computed."""
    if len(text) > MAX_LENGTH:
        raise ExpressionError(MAX_LENGTH, f"it gets longer than {MAX_LENGTH:,} characters")
    operands = []

    def blank(found: re.Match[str]) -> str:
        if found[0].lower() in _KEYWORDS:
            return found[0].lower()
        operands.append(found)
        return "v".ljust(len(found[0]))

    skeleton = re.sub(r"\s", " ", _OPERAND.sub(blank, text))
    if odd := re.search(r"[^-+*/<>=!()\[\], a-z]|\*\*|//|<<|>>|v\w", skeleton):
        why = f"{excerpt(text[odd.start() :], 20)!r} cannot be read. {_OFFERED}"
        raise ExpressionError(odd.start(), why)
    operations = list(re.finditer(r"[-+*/\[(]|[<>=!]+|and|or|not", skeleton))
    if len(operations) > MAX_OPERATIONS:
        place = operations[MAX_OPERATIONS].start()
        raise ExpressionError(place, f"it has over {MAX_OPERATIONS} operations")
    return skeleton, operands


class _Term(NamedTuple):
    form: Literal["field", "constant", "tree"]
    content: Any
    type: Type | None
    source: re.Match[str]  # its first operand

    def error(self, why: str) -> ExpressionError:
        shown = "the part from here" if self.form == "tree" else excerpt(self.source[0], 60)
        return ExpressionError(self.source.start(), f"{shown} {why}")


@dataclass
class _Checker:
    """Walks the library's tree from left to right, so that it meets the operands in order."""

    operands: Iterator[re.Match[str]]
    resolve: Resolver
    reads: dict[str, Type] = field(default_factory=dict)
    levels: list[tuple[str, str]] = field(default_factory=list)

    def term(self, node: Any) -> _Term:
        kind, operation = type(node).__name__, getattr(node, "type", None)
        if kind == "SymbolExpression":
            return self._operand(next(self.operands))
        if kind == "ContainsExpression":
            member = self.term(node.member)
            if type(node.container).__name__ != "ArrayExpression":
                raise member.error("needs a list after `in`, such as [1, 2]")
            tree = self._among(member, [self.term(entry) for entry in node.container.value])
            return _Term("tree", tree, "flag", member.source)
        if kind == "UnaryExpression":
            own = self.term(node.right)
            if operation == "not":
                return _Term("tree", ("not", self.as_("flag", own)), "flag", own.source)
            if own.form == "constant" and own.type == "numeric":
                return own._replace(content=-own.content)
            return _Term(
                "tree", ("-", ("number", 0.0), self.as_("numeric", own)), "numeric", own.source
            )
        if not hasattr(node, "left"):
            following = next(self.operands, None)
            raise ExpressionError(
                following.start() if following else 0, f"this is not offered. {_OFFERED}"
            )
        return self._binary(str(operation), self.term(node.left), self.term(node.right))

    def as_(self, wanted: Type, term: _Term, reader: str | None = None) -> Tree:
        """A number or a flag."""
        if term.type != wanted and not (term.form == "field" and term.type is None):
            found = _NOUNS[term.type] if term.type else "no value"
            raise term.error(f"is {found}, where {_NOUNS[wanted]} is needed")
        if term.form == "tree":
            return tuple(term.content)
        if term.form == "constant":
            return ("number", float(term.content))
        if self.reads.get(term.content, wanted) not in (wanted, "categorical"):
            raise term.error("is read both as a number and as true or false")
        self.reads[term.content] = wanted
        return (reader or {"numeric": "quantity", "flag": "flag"}[wanted], term.content)

    def _operand(self, found: re.Match[str]) -> _Term:
        if found["text"]:
            return _Term("constant", found[0][1:-1], "categorical", found)
        if found["number"]:
            if math.isinf(number := float(found[0])):
                raise ExpressionError(found.start(), "the number is too large")
            return _Term("constant", number, "numeric", found)
        if (word := found[0].lower()) in _CONSTANTS:
            return _Term("constant", _CONSTANTS[word], None if word == "null" else "flag", found)
        try:
            name, kind = self.resolve(normalize_text(found[0].strip("`")), bool(found["quoted"]))
        except ValueError as error:
            raise ExpressionError(found.start(), str(error)) from None
        return _Term("field", name, kind, found)

    def _binary(self, operation: str, left: _Term, right: _Term) -> _Term:
        if operation in ("eq", "ne"):
            equal = self._equal(left, right)
            return _Term(
                "tree", equal if operation == "eq" else ("not", equal), "flag", left.source
            )
        taken: Type = "flag" if operation in ("and", "or") else "numeric"
        sign = (_ARITHMETIC | _ORDERINGS).get(operation, operation)
        tree = (sign, self.as_(taken, left), self.as_(taken, right))
        return _Term("tree", tree, "numeric" if operation in _ARITHMETIC else "flag", left.source)

    def _equal(self, left: _Term, right: _Term) -> Tree:
        if "constant" in (left.form, right.form):
            own, constant = (left, right) if right.form == "constant" else (right, left)
            if constant.content is not None:
                return self._among(own, [constant])
            if own.form != "field":
                raise own.error("is no field, so it is never null")
            self.reads.setdefault(own.content, own.type or "categorical")
            return ("null", own.content)
        kind = left.type or right.type or "categorical"
        if kind != "categorical":
            reader = "code" if kind == "numeric" else None
            return ("==", self.as_(kind, left, reader), self.as_(kind, right, reader))
        return ("same", self._category(left), self._category(right))

    def _among(self, member: _Term, entries: list[_Term]) -> Tree:
        for entry in entries:
            if entry.form != "constant" or entry.content is None:
                raise entry.error("cannot be in a list, which holds numbers or quoted texts")
        values = [entry.content for entry in entries]
        kind = member.type or ("flag" if any(type(v) is bool for v in values) else "categorical")
        if kind == "categorical":
            name = self._category(member)
            self.levels += [(name, value) for value in values if isinstance(value, str)]
            return ("among", name, frozenset(map(category_key, values)))
        for entry in entries:
            fits = (
                category_key(entry.content) in FLAG_WORDS if kind == "flag" else entry.type == kind
            )
            if not fits:
                raise entry.error(f"is not {_NOUNS[kind]}, as what it is compared with is")
        numbers = [FLAG_WORDS[category_key(v)] for v in values] if kind == "flag" else values
        return ("in", self.as_(kind, member, "code" if kind == "numeric" else None), tuple(numbers))

    def _category(self, term: _Term) -> str:
        if term.form != "field" or term.type not in ("categorical", None):
            raise term.error("is not a field that holds categories")
        self.reads.setdefault(term.content, "categorical")
        return str(term.content)
