"""From the grammar to a syntax tree. Names are tokens, so they know their place in the input."""

import math
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from lark import Lark, TextSlice, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from ogive.model.expression import Call, Expression
from ogive.mplus import limits
from ogive.mplus.source import Source, SourceError, like, past_limit

_EXAMPLES = {
    "options": "An option looks like `NAMES = y1-y4;`, and a quotation mark needs its partner.",
    "entries": "Check that the option before it ends with a semicolon and that brackets close.",
    "numbers": "Give numbers or ranges, as in `(-99, 7-9)`.",
    "groups": "Give pairs, as in `(1 = male 2 = female)`.",
    "format": "A format looks like `3F4.1, 2X, 5F1.0`.",
    "model": "Check the semicolon before it. Statements look like `f BY y1-y3;` or `[y1@0];`.",
    "define": "Check the brackets and semicolons. Statements look like `IF (x GT 2) THEN z = 1;`.",
    "constraints": "Check the brackets and semicolons. Statements look like `NEW(d); d = a - b;`.",
    "condition": "A condition looks like `g EQ 1 AND age GT 12`; `!` starts a comment.",
}
_SYMBOLS = {
    "eq": "==",
    "=": "==",
    "ne": "/=",
    "ge": ">=",
    "le": "<=",
    "gt": ">",
    "lt": "<",
    "^": "**",
}


class Term(NamedTuple):
    """A name or a range of names, with `@value` or `*value` if it has one."""

    first: Token
    last: Token | None = None
    modifier: Token | None = None
    bracket: str = ""
    """`[` for a mean or threshold, `{` for a scale factor."""

    @property
    def fixed(self) -> bool:
        return self.modifier is not None and self.modifier[0] == "@"

    @property
    def value(self) -> float | None:
        if self.modifier is None or len(self.modifier) == 1:
            return None
        return number(like(self.modifier, "".join(self.modifier[1:].split())))


Items = list[Term | Token]
"""Terms, and the text in round brackets that follows some of them."""


class Statement(NamedTuple):
    """A statement of MODEL: `factors | left relation right`, of which `left` is always there."""

    left: Items
    relation: Token | None = None
    right: Items | None = None
    factors: Items | None = None


class Assignment(NamedTuple):
    target: Token
    value: Expression
    condition: Expression | None = None


class Directive(NamedTuple):
    """CUT, CENTER, STANDARDIZE, NEW, LOOP or PLOT."""

    name: Token
    terms: list[Term]
    bracket: Token | None = None


class Relation(NamedTuple):
    """Expressions with a comparison between each and the next."""

    sides: list[Expression]
    signs: list[Token]


class Loop(NamedTuple):
    bracket: Token
    body: Any


def number(token: str) -> float:
    try:
        value = float(token.lower().replace("d", "e"))
    except ValueError:
        raise SourceError(f"A number is needed in place of {token}.", token) from None
    if not math.isfinite(value) or abs(value) > 1e100:
        raise SourceError(f"The number {token} is too large. Correct it.", token)
    return value


def whole_number(token: str, least: int = 0) -> int:
    if not (token.isascii() and token.isdigit() and len(token) < 12 and int(token) >= least):
        raise SourceError(f"A whole number from {least} up is needed in place of {token}.", token)
    return int(token)


def parse(source: Source, rule: str, start: int, end: int) -> Any:
    """Parse a stretch of the input by one rule of the grammar."""
    try:
        return _parser().parse(TextSlice(source.text, start, end), start=rule)
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            position = start + len(source.text[start:end].rstrip())
            raise SourceError(f"This ends too soon. {_EXAMPLES[rule]}", position) from None
        position = error.pos_in_stream or start
        found = source.text[position:end].split()[0][:20]
        if rule == "model" and found.startswith("^"):
            raise SourceError(
                "The ^ notation for residuals is not supported. Put a factor behind each residual, "
                "as in `e1 BY y1@1; y1@0;`, and use those.",
                position,
            ) from None
        raise SourceError(f"{found!r} was not expected here. {_EXAMPLES[rule]}", position) from None


def parse_token(source: Source, rule: str, token: Token) -> Any:
    """Parse an option's value, or what is inside a pair of round brackets."""
    start, trim = token.start_pos or 0, int(token.type == "GROUP")
    return parse(source, rule, start + trim, start + len(token) - trim)


@cache
def _parser() -> Lark:
    grammar = (files("ogive.mplus") / "grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", start=list(_EXAMPLES), transformer=_Builder())


def _shallow(expression: Expression) -> Expression:
    """The expression, once it is known to be safe to walk by recursion."""
    level = [expression]
    for _ in range(limits.NESTING):
        level = [each for call in level if isinstance(call, Call) for each in call.arguments]
    if deep := [each for each in level if isinstance(each, Call)]:
        raise past_limit("operations inside one another", limits.NESTING, deep[0].function)
    return expression


def _operator(token: Token) -> Token:
    return like(token, _SYMBOLS.get(token.lower(), token.lower()))


@v_args(inline=True)
class _Builder(Transformer):
    def _list(self, *children: Any) -> list[Any]:
        return list(children)

    options = entries = numbers = groups = format = model = define = constraints = terms = _list
    option = interval = named_value = repeated = _list

    def term(self, *parts: Any) -> Term:
        return Term(*parts)

    entry = term

    def items(self, *children: Any) -> Items:
        return [x for child in children for x in (child if isinstance(child, list) else [child])]

    def bracketed(self, opening: Token, *rest: Any) -> Items:
        if opening + rest[-1] not in ("[]", "{}"):
            raise SourceError(f"This does not close the {opening} before it. Change it.", rest[-1])
        return [x._replace(bracket=str(opening)) if isinstance(x, Term) else x for x in rest[:-1]]

    def own(self, items: Items) -> Statement:
        return Statement(items)

    def related(self, left: Items, relation: Token, right: Items | None) -> Statement:
        if right is None and relation.upper() != "BY":
            raise SourceError(f"{relation.upper()} needs variables after it. Add them.", relation)
        return Statement(left, like(relation, relation.upper()), right)

    def random(self, factors: Items, left: Items, relation: Token | None, right: Any) -> Statement:
        return Statement(
            left, like(relation, relation.upper()) if relation else None, right, factors
        )

    def assignment(self, target: Token, _: Token, value: Expression) -> Assignment:
        return Assignment(target, _shallow(value))

    def conditional(self, condition: Expression, assignment: Assignment) -> Assignment:
        return assignment._replace(condition=_shallow(condition))

    def columnwise(self, name: Token, terms: list[Term], bracket: Token | None = None) -> Directive:
        return Directive(like(name, name.upper()), terms, bracket)

    declaration = columnwise

    def display(self, name: Token, bracket: Token) -> Directive:
        return self.columnwise(name, [], bracket)

    def loop(self, _: Token, bracket: Token, body: Any) -> Loop:
        return Loop(bracket, body)

    def relation(self, *parts: Any) -> Relation:
        return Relation(list(map(_shallow, parts[::2])), list(map(_operator, parts[1::2])))

    def condition(self, expression: Expression) -> Expression:
        return _shallow(expression)

    def binary(self, left: Expression, operator: Token, right: Expression) -> Call:
        return Call(_operator(operator), (left, right))

    def unary(self, operator: Token, operand: Expression) -> Expression:
        if operator == "+":
            return operand
        return Call(like(operator, "neg" if operator == "-" else "not"), (operand,))

    def function(self, name: Token, argument: Expression) -> Call:
        return Call(like(name, name.lower()), (argument,))

    def across(self, name: Token, terms: list[Term]) -> Call:
        """MEAN, SUM or CLUSTER_MEAN. Each argument is a call that holds the ends of a range."""
        spans = (Call("range", (term.first, term.last or term.first)) for term in terms)
        return Call(like(name, name.lower()), tuple(spans))

    def number(self, token: Token) -> float:
        return number(token)
