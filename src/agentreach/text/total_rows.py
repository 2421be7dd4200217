"""Finds the total and subtotal rows of a table, which a query would otherwise count twice.

A label alone proves nothing, since a company may be called Total. A labelled row is a total if its numbers are the sums
of other rows, or if it stands at an end of the table and lacks the text that every other row has.
"""

import re
from bisect import bisect_right
from decimal import Decimal
from itertools import accumulate

from agentreach.text import numbers
from agentreach.text.numbers import AmbiguousMark

_CHINESE = r"[合总總小共累]\s*[计計]|汇总|匯總|总和|总额|总数"
_WORD = rf"\b(?:(?:sub-?)?totals?|totale|totaal|sum|summe|gesamt(?:summe)?|overall)\b|{_CHINESE}"
_LABEL = re.compile(rf"\W*(?:{_WORD}).*|.*(?:{_WORD})\W*", re.IGNORECASE)
_CERTAIN = re.compile(rf"\W*(?:grand total|sub-?total|{_CHINESE})\W*", re.IGNORECASE)
_OWN_NAME = re.compile(r"total \w.*", re.IGNORECASE)
"""A label that may be a name, as Total Energies is."""
_STATISTIC = re.compile(r"\W*(?:average|avg|mean|median|count|平均值?)\W*", re.IGNORECASE)
_FILLER = re.compile(r"all(?: \w+)?|全部|\d+ ?(?:items|rows|records|[项条笔])", re.IGNORECASE)
_LABEL_COLUMNS = 4
_LONGEST_LABEL = 60
_MOST_LEVELS = 30
"""How many earlier subtotals a subtotal of subtotals may span."""


def without_totals(rows: list[list[str]], width: int, notes: list[str]) -> list[list[str]]:
    """Returns the rows that are data, and adds to `notes` what was left out or is in doubt."""
    labels = _labels(rows)
    if len(rows) > 3 and not rows[-1][0].strip() and all(row[0].strip() for row in rows[:-1]):
        labels.setdefault(len(rows) - 1, 0)
    if not labels or len(labels) == len(rows):
        return rows
    table = _Table(rows, width, labels)
    totals = table.totals()
    if totals:
        # Rows such as Average that follow the last total belong to it.
        after = max(totals) + 1
        if all(_STATISTIC.fullmatch(row[0][:_LONGEST_LABEL]) for row in rows[after:]):
            labels |= dict.fromkeys(range(after, len(rows)), 0)
            totals |= set(range(after, len(rows)))
        named = ", ".join(list(dict.fromkeys(f"'{table.label(at)}'" for at in sorted(totals)))[:3])
        count = "A total row of the CSV was" if len(totals) == 1 else f"{len(totals):,} total rows of the CSV were"
        notes.append(f"{count} left out, so that nothing is counted twice: {named}.")
    doubtful = (at for at in {0, len(rows) - 1} & labels.keys() - totals if table.label(at) and table.is_bare(at))
    if (at := next(doubtful, None)) is not None:
        notes.append(f"The CSV's row '{table.label(at)}' could not be shown to be a total, so it was kept as data.")
    return [row for at, row in enumerate(rows) if at not in totals]


def _labels(rows: list[list[str]]) -> dict[int, int]:
    """For each row that has a cell such as "Total", that cell's column."""
    texts = {cell for row in rows for cell in row[:_LABEL_COLUMNS]}
    found = {text for text in texts if len(text) <= _LONGEST_LABEL and not text.isdecimal() and _LABEL.fullmatch(text)}
    labelled = ((at, row) for at, row in enumerate(rows) if not found.isdisjoint(row)) if found else ()
    return {at: next(place for place, cell in enumerate(row) if cell in found) for at, row in labelled}


class _Table:
    def __init__(self, rows: list[list[str]], width: int, labels: dict[int, int]) -> None:
        self._rows, self._labels = rows, labels
        self._numbers: dict[int, list[Decimal | None]] = {}
        self._texts: dict[int, list[str]] = {}
        for place in range(width):
            cells = [row[place].strip() if place < len(row) else "" for row in rows]
            texts = set(cells) - numbers.NO_NUMBER
            try:
                read, _ = numbers.amounts(texts)
            except AmbiguousMark:
                read, _ = numbers.amounts(texts, "," if any("." in text for text in texts) else ".")
            if 2 * len(read) > len(texts - {cells[at] for at, column in labels.items() if column == place}):
                self._numbers[place] = [read[cell].value if cell in read else None for cell in cells]
            else:
                self._texts[place] = cells
        plain = [at for at in range(len(rows)) if at not in labels]
        self._always_filled = {place for place, cells in self._texts.items() if all(cells[at] for at in plain)}
        self._largest = {
            place: max(abs(values[at] or Decimal()) for at in plain) for place, values in self._numbers.items()
        }

    def label(self, at: int) -> str:
        return self._rows[at][self._labels[at]].strip()

    def is_bare(self, at: int) -> bool:
        """Whether a row has no text but its label."""
        return not self._other_texts(at)

    def totals(self) -> set[int]:
        size, labelled = len(self._rows), sorted(self._labels)
        totals: set[int] = set()
        # The second round lets a total include a labelled row that the first round showed to be data.
        for skipped in (set(labelled), totals):
            counts = list(accumulate((at not in skipped for at in range(size)), initial=0))
            sums = {
                place: list(accumulate((0 if at in skipped else n or 0 for at, n in enumerate(values)), initial=0))
                for place, values in self._numbers.items()
            }
            starts = [0]
            for at in labelled:
                following = labelled[later] if (later := bisect_right(labelled, at)) < len(labelled) else size
                spans = [(start, at) for start in {0, *starts[-_MOST_LEVELS:]}]
                if at == 0 or 0 in totals or (at == 1 and 0 in self._labels):
                    spans += [(at + 1, following), (at + 1, size)]
                if at in totals or any(self._sums_up(at, span, counts, sums, bool(totals)) for span in spans):
                    totals.add(at)
                    starts.append(at + 1)
        for at in {0, size - 1} & self._labels.keys():
            if self.label(at) and self.is_bare(at) and (self._has_gaps(at) or _CERTAIN.fullmatch(self.label(at))):
                totals.add(at)
        return totals

    def _other_texts(self, at: int) -> list[int]:
        """The columns in which a row has text besides its label."""
        filled = (place for place, cells in self._texts.items() if cells[at] not in numbers.NO_NUMBER)
        filled = (place for place in filled if not _FILLER.fullmatch(self._texts[place][at]))
        return [place for place in filled if not _LABEL.fullmatch(self._texts[place][at][:_LONGEST_LABEL])]

    def _has_gaps(self, at: int) -> bool:
        """Whether a row has a number, yet lacks all of the other texts that every row of data has."""
        has_number = any(values[at] is not None for values in self._numbers.values())
        others = self._always_filled - {self._labels[at]}
        # In a longer table, a real row can be told by its size: no total is smaller than one of its parts.
        is_large = any(abs(values[at] or Decimal()) > self._largest[place] for place, values in self._numbers.items())
        return has_number and bool(others) and is_large

    def _sums_up(
        self, at: int, span: tuple[int, int], counts: list[int], sums: dict[int, list[Decimal | int]], has_peers: bool
    ) -> bool:
        """Whether the row `at` holds the sums of the rows in `span`."""
        start, end = span
        count, others = counts[end] - counts[start], self._other_texts(at)
        # A subtotal may repeat what its rows have in common, such as their region or currency.
        if not count or any(not self._texts[p][start] == self._texts[p][end - 1] == self._texts[p][at] for p in others):
            return False
        is_plain_word = self.label(at).lower() in ("total", "sum", "overall", "")
        # One match proves little for a row that looks like data and is the only one with such a label.
        is_inside = 0 < at < len(self._rows) - 1 and not _STATISTIC.fullmatch(self._rows[at + 1][0][:_LONGEST_LABEL])
        is_weak = is_plain_word and (count == 1 or (is_inside and len(self._labels) == 1))
        is_weak = is_weak or (count < 3 and bool(_OWN_NAME.fullmatch(self.label(at))))
        if is_weak and not (has_peers or self._has_blank(at)):
            return False
        matched, unmatched = [], 0
        for place, values in self._numbers.items():
            if not (value := values[at]):
                continue
            # The parts may have been rounded after they were added.
            last_digit = Decimal(1).scaleb(int(value.as_tuple().exponent))
            slack = min(last_digit * count / 2, abs(value) / 1000) if last_digit < 1 else Decimal("0.5")
            if abs(sums[place][end] - sums[place][start] - value) <= max(slack, abs(value) / 10**12):
                matched.append(abs(value))
            elif abs(value) <= self._largest[place] or value in (count, count + 1):
                # This may be a mean, a ratio or a row number.
                unmatched += 1
            elif not self._has_blank(at):
                return False
        # Small sums such as 1 + 2 = 3 happen by chance, so they count only if every column agrees.
        return bool(matched) and (not unmatched or max(matched) >= 10 or self._has_blank(at))

    def _has_blank(self, at: int) -> bool:
        return any(not self._texts[place][at] for place in self._always_filled)
