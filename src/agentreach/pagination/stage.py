"""The stages that take the `pages` option, say when a result is one page of several, and fetch and join the rest."""

from collections.abc import Awaitable, Sequence

from agentreach.core import codec, limits
from agentreach.core.call import Call, Proceed
from agentreach.core.caveats import Caveat, merged
from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.core.options import PAGES_ARGUMENT
from agentreach.core.outcome import Outcome, Progress
from agentreach.core.pages import Page
from agentreach.core.tool import Tool
from agentreach.pagination.advice import advice, one_further
from agentreach.pagination.recognition import is_surely_whole, recognise
from agentreach.pagination.scheme import scheme_of
from agentreach.text.paths import Step, at
from agentreach.text.plurals import counted
from agentreach.util import large_json
from agentreach.util.threads import INLINE_BYTES, run_in_thread


def take_pages(call: Call) -> None:
    """The stage that turns the argument `_pages` into the option, and refuses a value or a tool that does not suit it.

    A model, a plan's step and a script can thus ask for pages. Where the host gave the option too, the lesser holds.
    """
    if call.options.pages is None and PAGES_ARGUMENT not in call.arguments:
        return
    wanted = [] if call.options.pages is None else [call.options.pages]
    if PAGES_ARGUMENT in call.arguments and PAGES_ARGUMENT not in call.tool.spec.input.get("properties", ()):
        call.arguments = dict(call.arguments)
        if (given := call.arguments.pop(PAGES_ARGUMENT)) is not None:
            wanted.append(given)
    if not wanted:
        return
    call.options = call.options.replace(pages=(pages := min(map(_page_count, wanted))))
    if pages > 1 and call.tool.effect != "read":
        message = f"Nothing ran: only a read's pages can be followed, and {call.tool.wire_name} is not a read."
        raise CallError("invalid_params", f"{message} Call it once for each page.")


def _page_count(given: Json) -> int:
    count = limits.PAGES if given == "all" else int(given) if str(given).isdecimal() and len(str(given)) < 9 else 0
    if not 1 <= count <= limits.PAGES:
        raise CallError("invalid_params", f'`pages` must be a whole number from 1 to {limits.PAGES}, or "all".')
    return count


def may_page(tool: Tool) -> bool:
    """Says whether a tool's answers may be pages. Any other tool's calls skip these stages."""
    if tool.spec.paginate is False:
        return False
    return bool(tool.spec.paginate or tool.adapter.links_pages or tool.derived(scheme_of).position)


async def note_page(call: Call, proceed: Proceed) -> Outcome:
    """The stage that adds a caveat to a result that is one page of several.

    It sets `call.page`. It runs beneath redaction, so a masked cursor still leads on and the caveat is masked too.
    """
    outcome = await proceed(call)
    data, response, outcome.response = outcome.data, outcome.response, None
    is_small = len(outcome.payload()) < INLINE_BYTES
    if outcome.status != "ok" or (response and is_small and is_surely_whole(call, data, response)):
        return outcome
    if response is None and isinstance(data, str) and not is_small:
        page = await run_in_thread(recognise, call, data, response, call.rows_before, heavy=True)
    else:
        page = recognise(call, data, response, call.rows_before)
    # A write that answers with a list is not a page unless it says so.
    if page and (page.more or call.tool.effect == "read"):
        call.page = page
        if caveat := _caveat(call, page):
            outcome.caveats = [*(each for each in outcome.caveats if each.kind != "page"), caveat]
    return outcome


def _caveat(call: Call, page: Page) -> Caveat | None:
    count = "" if page.rows is None else f" ({_count(len(page.rows), page.total)})"
    if page.more or (page.more is None and (page.is_hinted or call.route == "page")):
        follow = "follow" if page.more else "may follow"
        return Caveat("page", f"This is one page{count}, and more {follow}. {advice(call, page)}".rstrip())
    if not page.is_first or (page.total or 0) > len(page.rows or ()) or (page.page_count or 0) > 1:
        return Caveat("page", f"This is one page of several{count}.")
    return None


def _count(rows: int, total: int | None) -> str:
    return counted(rows, "row") if total is None else f"{rows} of {counted(total, 'row')}"


def _mostly_same(rows: list[Json], others: list[Json]) -> bool:
    """Says whether two answers are the same page, though a row may have been added or edited between them."""
    ours, theirs = (
        [codec.encode(row.get("id", row) if isinstance(row, dict) else row) for row in each] for each in (rows, others)
    )
    return ours == theirs or 2 * len(set(ours) & set(theirs)) > len(rows)


class Pages:
    """The stage that fetches a read's further pages, and joins their rows into one result.

    Each further page is a call of its own through the whole pipeline, with its own grant, limits and audit row.

    Args:
        run: The whole pipeline.
    """

    def __init__(self, run: Proceed) -> None:
        self._run = run

    def __call__(self, call: Call, proceed: Proceed) -> Awaitable[Outcome]:
        pages = call.options.pages
        return self._follow(call, proceed, pages) if isinstance(pages, int) and pages > 1 else proceed(call)

    async def _follow(self, call: Call, proceed: Proceed, most: int) -> Outcome:
        first = await proceed(call)
        if not (first.ok and call.page and call.page.rows is not None and _leads_on(call.page)):
            return first
        call.mark("pages")
        series = _Series(call, first, call.page)
        stopped = None
        try:
            while len(series.outcomes) < most and _leads_on(series.last):
                await self._fetch_next(call, series)
        except CallError as error:
            stopped = error.message
        call.record.facts["pages"] = len(series.outcomes)
        return await run_in_thread(series.outcome, stopped, heavy=True)

    async def _fetch_next(self, call: Call, series: "_Series") -> None:
        budget = call.request_budget()
        budget.count()
        asking = call.beneath(call.tool.name, series.arguments | series.last.arguments, "page")
        asking.version, asking.reads_only = call.tool.version, True
        asking.page_link, asking.rows_before = series.last.link, series.rows if series.first.is_first else None
        answer = await self._run(asking)
        budget.reserve(asking.trace_id, 0)
        if not answer.ok or asking.fell_back:
            why = answer.error.message if answer.error else "It needs approval." if answer.approval else answer.text
            raise CallError("upstream_error", why or "The tool failed, and a fallback cannot continue its pages.")
        series.add(asking, answer)
        if call.on_progress:
            call.on_progress(Progress(series.rows, series.total, f"Page {len(series.outcomes)}"))


def _leads_on(page: Page) -> bool:
    return page.more is not False and bool(page.arguments or page.link)


class _Series:
    """The pages of one result that have been fetched so far."""

    def __init__(self, call: Call, outcome: Outcome, page: Page) -> None:
        self._call = call
        self.outcomes = [outcome]
        self.first = self.last = page
        self.rows, self.total = len(page.rows or ()), page.total
        # The grant stage adds the host's arguments and the defaults again, and refuses them from a caller.
        only = call.grant.only
        self.arguments = {
            name: value
            for name, value in call.arguments.items()
            if name not in call.allowance.bound and (only is None or name in only)
        }
        self._bytes = len(outcome.payload())
        self._filled = 1
        """The number of pages that had rows."""
        self._asked = {codec.digest([page.arguments, page.link])}

    def add(self, asking: Call, outcome: Outcome) -> None:
        """Adds a page. Raises CallError if it cannot be joined, or if the pages go round in a circle."""
        last, page = self.last, asking.page
        # The last page's own list may be empty, and so be mistaken for another, or be left out.
        rows = at(page.data if page else outcome.data, self.first.path)
        if not isinstance(rows, list):
            if (page.rows or page.more) if page else outcome.data and not isinstance(outcome.data, dict):
                raise CallError("upstream_error", "Its answer has no rows where the first page has them.")
            rows = []
        page = page or Page(outcome.data, [], [])
        page.rows = rows
        if last.may_repeat and _mostly_same(rows, last.rows or []):
            # The numbers start at 1, so the second page is still to come.
            last.arguments, last.may_repeat = one_further(last), False
            return
        if rows and rows == last.rows:
            raise CallError("upstream_error", "The back end gave the same rows again.")
        if (size := self._bytes + len(outcome.payload())) > limits.RESULT_BYTES:
            raise CallError("too_large", f"One result may have {limits.RESULT_BYTES:,} bytes.")
        self._call.request_budget().reserve(self._call.trace_id, size)
        if page.more is None and page.total is None and len(rows) < len(last.rows or ()):
            page.more = False
        self.outcomes.append(outcome)
        self._filled += bool(rows)
        if self.first.is_first and self._filled == page.page_count and page.total is None:
            page.more = False
        self.arguments |= last.arguments
        self.last, self._bytes, self.rows = page, size, self.rows + len(rows)
        self.total = self.total if page.total is None else page.total
        if _leads_on(page) and (following := codec.digest([page.arguments, page.link])) in self._asked:
            page.arguments, page.link = {}, None
            raise CallError("upstream_error", "The back end leads back to an earlier page.")
        if _leads_on(page):
            self._asked.add(following)

    def outcome(self, stopped: str | None) -> Outcome:
        """Joins the pages. `stopped` says why the next page could not be had, if one was wanted."""
        # The outcomes' data has been masked, and the pages' own has not.
        is_text = isinstance(self.outcomes[0].data, str)
        answers = [large_json.decode(each.data) if is_text else each.data for each in self.outcomes]
        joined = Outcome(data=_joined(answers, self.first.path))
        large_json.check(joined.payload(large_json.encode_in_chunks))
        joined.media = [block for each in self.outcomes for block in each.media]
        others = ([caveat for caveat in each.caveats if caveat.kind != "page"] for each in self.outcomes)
        joined.caveats = merged(self._caveats(stopped), *others)
        return joined

    def _caveats(self, stopped: str | None) -> list[Caveat]:
        pages = len(self.outcomes)
        held = f"This is {counted(pages, 'page')} ({_count(self.rows, self.total)})"
        said = [] if self.first.is_first else [f"{held}, without the pages before them."]
        if self.last.more is not False:
            follow = "follow" if self.last.more else "may follow"
            why = f" The next could not be fetched: {stopped}" if stopped else ""
            said.append(f"{held}, and more {follow}.{why} {self._redacted_advice()}".rstrip())
        elif self.first.is_first and self.total not in (None, self.rows):
            said.append(f"{held}, which is not the back end's total. Rows may have changed meanwhile, or be hidden.")
        elif self.first.is_first and self.total is None and self._filled < (self.first.page_count or 0):
            missing = f"rows came on only {self._filled} of the back end's {self.first.page_count}"
            said.append(f"{held}, but {missing}. Its pages may count from 0, or rows may have changed meanwhile.")
        return [Caveat("page", message) for message in said]

    def _redacted_advice(self) -> str:
        """Takes the advice from the last page's own caveat, in which secrets and masked values are hidden."""
        if not _leads_on(self.last):
            return ""
        messages = (caveat.message for caveat in self.outcomes[-1].caveats if caveat.kind == "page")
        return next(messages, "").partition("follow. ")[2]


def _joined(values: Sequence[Json], path: Sequence[Step] | None) -> Json:
    """Joins one part of every page. `path` leads from that part to the rows, and is None if they are not in it.

    The rows are chained, and so is any other list that differs between pages, such as the records that the rows refer
    to. A plain value is the last page's, so that the result does not point to a page that it already holds.
    """
    lists = [value for value in values if isinstance(value, list)]
    if lists:
        is_constant = path is None and all(each == lists[0] for each in lists)
        return lists[0] if is_constant else [row for each in lists for row in each]
    objects = [value for value in values if isinstance(value, dict)]
    last = values[-1] if isinstance(values[-1], dict) else {}
    joined = {}
    for key in {key: None for each in objects for key in each}:
        part = _joined([*(each.get(key) for each in objects[: -1 if last else None]), last.get(key)], _below(path, key))
        if key in last or (part and isinstance(part, list | dict)):
            joined[key] = part
    return joined or values[-1]


def _below(path: Sequence[Step] | None, key: str) -> Sequence[Step] | None:
    return path[1:] if path and path[0] == key else None
