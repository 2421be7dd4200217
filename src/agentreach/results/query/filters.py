"""Evaluates filters and other expressions, a whole column at a time and in exact decimal arithmetic.

A filter only chooses rows, so no value is changed on the way. No function can make a value grow.

A filter has comparisons, arithmetic, `AND`, `OR`, `NOT`, `IN`, `LIKE`, `BETWEEN`, `IS NULL` and the functions `abs`,
`coalesce`, `date`, `datetime`, `instr`, `length`, `lower`, `round`, `strftime`, `substr`, `trim` and `upper`. Groups,
aggregates and sort keys take the same expressions. Arithmetic is exact in decimal. `LIKE` ignores case and `=` does
not. `!=`, `NOT IN` and `NOT LIKE` also match rows that lack the field. A query stops after `query_timeout`, or at 20
million values or 128 MiB read.
"""

import re
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal
from functools import reduce

from agentreach.core.codec import Json, JsonObject, as_text
from agentreach.core.errors import CallError
from agentreach.results.query import comparisons, sql
from agentreach.results.query.cells import Cells, invalid, is_blank
from agentreach.results.query.records import Records
from agentreach.results.query.syntax import EXAMPLE, Node, parse
from agentreach.text import numbers, time_columns
from agentreach.text.plurals import counted

_MOST_CHOICES = 10_000
_LONGEST_FORMAT = 40
_EXACT = numbers.EXACT
_ARITHMETIC = {"+": _EXACT.add, "-": _EXACT.subtract, "*": _EXACT.multiply, "/": _EXACT.divide, "%": _EXACT.remainder}
_ARGUMENTS = {
    "abs": (1, 1),
    "coalesce": (2, 20),
    "date": (1, 5),
    "datetime": (1, 5),
    "instr": (2, 2),
    "length": (1, 1),
    "lower": (1, 1),
    "round": (1, 2),
    "strftime": (2, 6),
    "substr": (2, 3),
    "trim": (1, 2),
    "upper": (1, 1),
}
"""The functions, each with its fewest and most arguments."""
_TEXT_FUNCTIONS: dict[str, Callable[..., Json]] = {
    "instr": lambda text, part: text.find(part) + 1,
    "lower": str.lower,
    "trim": str.strip,
    "upper": str.upper,
}
_EXPRESSION = re.compile(r"\(|\w\s*[*/]\s*[\w`]|\s[-+*/%<>=]")


def filtered(records: Records, condition: str | JsonObject) -> Records:
    """Returns the rows that meet a condition, which is SQL text or an object of fields and required values."""
    if isinstance(condition, str):
        passed = _Evaluator(records).whole(parse(condition), as_condition=True).values
    else:
        tests = [_equality(records, field, wanted) for field, wanted in condition.items()]
        passed = list(map(all, zip(*tests, strict=True)))
    return records.only([row for row, passes in zip(records.rows, passed, strict=True) if passes])


def named(records: Records, text: str) -> Cells:
    """Returns the values of a field or an expression such as `price * units`, for a group, aggregate or sort key."""
    name = records.unquoted(text)
    is_aggregate = re.match(r"(?:count|sum|avg|min|max)\(", name)
    if name != text or is_aggregate or records.has_key(name) or not _EXPRESSION.search(name) or records.knows(name):
        return Cells.of(records, name)
    values = _Evaluator(records).whole(parse(text)).values
    return Cells(records, text, [numbers.plain(value) if isinstance(value, Decimal) else value for value in values])


def _equality(records: Records, field: str, wanted: Json) -> list[Json]:
    if isinstance(wanted, dict):
        raise invalid(f"A filter object can only test for equality. {EXAMPLE}")
    choices = wanted if isinstance(wanted, list) else [wanted]
    if len(choices) > _MOST_CHOICES:
        raise CallError("too_large", f"A filter may list {_MOST_CHOICES:,} values for a field.")
    return comparisons.among(Cells.of(records, field), choices)


def _both(first: Json, second: Json) -> Json:
    """Returns SQL's three-valued AND, in which None is unknown."""
    return False if first is False or second is False else first and second


def _either(first: Json, second: Json) -> Json:
    """Returns SQL's three-valued OR, in which None is unknown."""
    return first or second or (None if first is None or second is None else False)


def _finite(value: Decimal) -> Decimal | None:
    """Returns None for a division by zero or an extreme value. Other values are rounded so that 1 / 3 * 3 equals 1."""
    return Decimal(f"{value:.90g}") if value.is_finite() and abs(value.adjusted()) < 300 else None


def _rounded(value: Decimal, places: Decimal = Decimal(0)) -> Decimal:
    return Decimal(value).quantize(Decimal(1).scaleb(-max(min(int(places), 30), -30)), ROUND_HALF_UP, _EXACT)


class _Evaluator:
    """Evaluates a parsed expression over all the rows at once."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._fields: dict[str, Cells] = {}

    def whole(self, node: Node, *, as_condition: bool = False) -> Cells:
        try:
            cells = self._condition(node) if as_condition else self._value(node)
        except RecursionError:
            raise invalid("The expression has too many terms.") from None
        return Cells(self._records, cells.name, cells.values * len(self._records.rows)) if cells.is_constant else cells

    def _field(self, name: str) -> Cells:
        if name not in self._fields:
            try:
                self._fields[name] = Cells.of(self._records, name)
            except CallError as error:
                if error.code == "invalid_params":
                    error.message += f" Text goes in 'single quotes', and an odd field name in `backticks`. {EXAMPLE}"
                raise
        return self._fields[name]

    def _constant(self, node: Node) -> Cells:
        return Cells(self._records, node.text, [node.value], is_constant=True)

    def _derived(self, name: str, operands: list[Cells], values: list[Json]) -> Cells:
        return Cells(self._records, name, values, is_constant=all(cells.is_constant for cells in operands))

    def _spread(self, operands: list[Cells], columns: list[list[Json]]) -> list[list[Json]]:
        """Repeats the constants among the operands for each row."""
        size = next((len(cells.values) for cells in operands if not cells.is_constant), 1)
        return [each * size if cells.is_constant else each for cells, each in zip(operands, columns, strict=True)]

    def _mapped(
        self, name: str, function: Callable[..., Json], operands: list[Cells], columns: list[list[Json]]
    ) -> Cells:
        """Applies a function to each row. The result is null wherever an operand is."""
        spread = self._spread(operands, columns)
        return self._derived(
            name, operands, self._records.each(lambda *row: None if None in row else function(*row), *spread)
        )

    def _joined(self, join: Callable[[Json, Json], Json], first: Cells, second: Cells) -> Cells:
        columns = self._spread([first, second], [first.values, second.values])
        return self._derived(first.name, [first, second], self._records.each(join, *columns))

    def _condition(self, node: Node) -> Cells:
        cells = self._value(node)
        if node.operator in ("and", "or", "not", "in", "like", "between", *comparisons.ORDERS):
            return cells

        def truth(value: Json) -> bool | None:
            if is_blank(value) or (found := comparisons.truth(value)) is not None:
                return False if is_blank(value) else found
            if cells.is_constant or (number := numbers.number(value)) is None:
                raise invalid(f"{cells.shown} is not true or false, so it needs a comparison. {EXAMPLE}")
            return bool(number)

        return self._derived(cells.name, [cells], self._records.each(truth, cells.values))

    def _value(self, node: Node) -> Cells:
        self._records.limits.spend(0)
        match node.operator:
            case "field" | "quoted":
                return self._field(node.value)
            case "constant" | "number":
                return self._constant(node)
            case "and" | "or":
                join = _both if node.operator == "and" else _either
                return reduce(
                    lambda first, second: self._joined(join, first, second), map(self._condition, node.operands)
                )
            case "not":
                cells = self._condition(node.operands[0])
                return self._mapped(cells.name, lambda value: not value, [cells], [cells.values])
            case "call":
                return self._call(node)
            case sign if sign in _ARITHMETIC:
                operands = list(map(self._value, node.operands))
                name = f" {sign} ".join(cells.name for cells in operands)[:100]
                return self._calculated(name, _ARITHMETIC[sign], operands)
        return self._comparison(node)

    def _calculated(self, name: str, function: Callable[..., Decimal], operands: list[Cells]) -> Cells:
        columns = [cells.numbers() for cells in operands]
        for cells in operands:
            cells.warn_of_percentages()
        return self._mapped(name, lambda *row: _finite(function(*row)), operands, columns)

    def _comparison(self, node: Node) -> Cells:
        first, *rest = node.operands
        if first.operator == "quoted" and [each.operator for each in rest] == ["field"] and not self._knows(first):
            first = first._replace(operator="constant")
        left = self._value(first)
        others = [self._operand(each, node, left) for each in rest]
        if first.operator == "constant" and first.value and all(cells.is_constant for cells in others):
            raise invalid(f"{left.shown} is text, so no field is compared. Write a field bare, or in `backticks`.")
        operands = [left, *others]
        if node.operator == "like":
            return self._derived(left.name, operands, self._like(left, others))
        if node.operator == "in":
            if left.is_constant and len(others) == 1:
                left, others = others[0], [left]
            # 01234 is a code, and keeps its zero.
            codes = [
                cells.name if re.fullmatch(r"0\d+", cells.name) and left.texts else cells.values[0]
                for cells in others
                if cells.is_constant
            ]
            tests = [self._derived(left.name, [left], comparisons.among(left, codes))]
            tests += [self._equal(left, cells) for cells in others if not cells.is_constant]
            return reduce(lambda one, other: self._joined(_either, one, other), tests)
        if node.operator == "between" and all(cells.is_constant for cells in others):

            def is_between(cells: Cells) -> list[Json]:
                return list(map(_both, *map(comparisons.compared, (">=", "<="), (cells, cells), others)))

            return self._derived(left.name, operands, comparisons.any_item(left, is_between))
        signs = (">=", "<=") if node.operator == "between" else (node.operator,)
        pairs = zip(signs, others, strict=True)
        tests = [
            self._derived(left.name, [left, cells], comparisons.compared(sign, left, cells)) for sign, cells in pairs
        ]
        return reduce(lambda one, other: self._joined(_both, one, other), tests)

    def _equal(self, left: Cells, right: Cells) -> Cells:
        values = comparisons.among(right, left.values) if left.is_constant else comparisons.equal(left, right)
        return Cells(self._records, left.name, values)

    def _knows(self, node: Node) -> bool:
        try:
            return bool(node.value and self._records.all_rows) and self._records.knows(node.value)
        except CallError as error:
            if error.code != "invalid_params":
                raise
            return False

    def _operand(self, node: Node, comparison: Node, left: Cells) -> Cells:
        """Evaluates the right side of a comparison, where models put double quotes around both fields and text."""
        if node.operator != "quoted":
            return self._value(node)
        if not self._knows(node) or node.value in left.flattened()[0].texts or comparison.operator == "like":
            return self._constant(node)
        if comparison.operator == "in" and comparison.operands[0].operator == "field":
            name = node.value[:100]
            raise invalid(f"\"{name}\" could be text or the field of that name. Write '{name}' or `{name}`.")
        return self._field(node.value)

    def _like(self, left: Cells, others: list[Cells]) -> list[Json]:
        """Evaluates LIKE, ignoring case in every alphabet. A list matches as a whole, or by any item."""

        def lowered(cells: Cells) -> list[Json]:
            return self._records.each(lambda value: None if value is None else as_text(value).lower(), cells.values)

        def matches(cells: Cells) -> list[Json]:
            operands = [others[0], cells, *others[1:]]
            return list(
                map(bool, sql.applied(self._records, "like", self._spread(operands, list(map(lowered, operands)))))
            )

        if left.flattened()[1] is None or not all(cells.is_constant for cells in others):
            return matches(left)
        return list(map(_either, matches(left), comparisons.any_item(left, matches)))

    def _call(self, node: Node) -> Cells:
        function = node.value
        if function not in _ARGUMENTS:
            raise invalid(f"There is no function {function[:100]}. Use {', '.join(_ARGUMENTS)}.")
        fewest, most = _ARGUMENTS[function]
        if not fewest <= len(node.operands) <= most:
            raise invalid(f"{function} cannot take {counted(len(node.operands), 'argument')}.")
        subject = int(function == "strftime")
        operands = [
            self._constant(each)
            if each.operator == "quoted" and (place != subject or each.value == "now") and not self._knows(each)
            else self._value(each)
            for place, each in enumerate(node.operands)
        ]
        if function in ("abs", "round"):
            return self._calculated(node.text, _EXACT.abs if function == "abs" else _rounded, operands)
        if function in ("date", "datetime", "strftime"):
            return self._derived(node.text, operands, self._dated(function, operands, subject))
        columns = [cells.values for cells in operands]
        if function == "coalesce":
            tests: list[Callable[[Json], bool]] = [
                (lambda value: value is None) if cells.is_constant else cells.null_test() for cells in operands
            ]

            def first(*row: Json) -> Json:
                return next((value for value, is_null in zip(row, tests, strict=True) if not is_null(value)), None)

            return self._derived(node.text, operands, self._records.each(first, *self._spread(operands, columns)))
        if function == "length":
            return self._mapped(
                node.text, lambda v: len(v if isinstance(v, list | dict) else as_text(v)), operands, columns
            )
        if function == "substr":
            texts = [None if value is None else as_text(value) for value in columns[0]]
            places = [[None if n is None else float(Decimal(n)) for n in cells.numbers()] for cells in operands[1:]]
            return self._derived(
                node.text, operands, sql.applied(self._records, function, self._spread(operands, [texts, *places]))
            )

        def on_text(value: Json, *rest: Json) -> Json:
            if isinstance(value, list) and function != "instr":
                return [
                    None if item is None else _TEXT_FUNCTIONS[function](*map(as_text, (item, *rest))) for item in value
                ]
            return _TEXT_FUNCTIONS[function](*map(as_text, (value, *rest)))

        return self._mapped(node.text, on_text, operands, columns)

    def _dated(self, function: str, operands: list[Cells], subject: int) -> list[Json]:
        """Calls one of SQLite's date functions, with the dates rewritten in the only form that it knows."""
        cells, options = operands[subject], operands[:subject] + operands[subject + 1 :]
        if not all(each.is_constant and len(str(each.values[0])) <= _LONGEST_FORMAT for each in options):
            raise invalid(f"The format and the modifiers of {function} must be short texts in 'single quotes'.")
        given = [as_text(each.values[0]) for each in options]
        dates: list[Json]
        if cells.is_constant and cells.values == ["now"]:
            dates = cells.values
        elif {"unixepoch", "julianday", "auto"} & set(given):
            dates = [None if value is None else float(Decimal(value)) for value in cells.numbers()]
        else:
            moments, zone = cells.moments(), time_columns.common_zone(cells.clock.zones)
            if len(cells.clock.zones) > 1:
                self._records.warnings.append(f"{cells.shown} has several offsets, so {function}() gives UTC.")
            dates = [each and comparisons.in_zone(each, zone).replace(tzinfo=None).isoformat() for each in moments]
        columns = [[text] * len(dates) for text in given]
        results = sql.applied(self._records, function, [*columns[:subject], dates, *columns[subject:]])
        if any(date is not None and result is None for date, result in zip(dates, results, strict=True)):
            raise invalid(
                f"{function} cannot be applied to {cells.shown} with {given}. It takes SQLite's formats and modifiers."
            )
        return results
