"""Indexes an agent's lessons, so that a request can be matched against the requests that came before it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from agentreach.routing.search.index import Index, counted
from agentreach.routing.search.postings import Bag, Floats, Postings
from agentreach.routing.search.rules import plain
from agentreach.routing.search.vectors import unit
from agentreach.storage.routing import PER_AGENT, Lesson
from agentreach.text.words import terms

_ERROR_SMOOTHING = 3


class History:
    """An agent's lessons, indexed by the rows of one tool index.

    Args:
        index: The index of the tools.
        lessons: The lessons. Those about tools that are not in the index are not searched.
        tools: The tools' vectors, or None if search uses words alone.
        embedded: The vector of every lesson's request, which is needed only with `tools`.
    """

    def __init__(
        self, index: Index, lessons: Sequence[Lesson], tools: Floats | None, embedded: Mapping[str, Floats]
    ) -> None:
        self.index, self.lessons, self.tools, self.embedded = index, lessons, tools, embedded
        requests: dict[int, list[str]] = defaultdict(list)
        for lesson in lessons:
            if lesson.tool in index.rows:
                requests[index.rows[lesson.tool]].append(lesson.request)
        self.rows = np.fromiter(requests, np.intp)
        self.counts = np.fromiter(map(len, requests.values()), np.float32)
        self.words = Postings([_words(*texts) for texts in requests.values()]).weigh_by_bm25(index.words)
        self.taught = {plain(lesson.request): lesson.tool for lesson in lessons if lesson.taught}
        right = Counter(lesson.tool for lesson in lessons)
        wrong = Counter(lesson.instead_of for lesson in lessons)
        self.error_rates = {
            tool: times / (times + right[tool] + _ERROR_SMOOTHING) for tool, times in wrong.items() if tool
        }
        """For each tool, how often search put it first when another tool was meant, from 0 to 1."""
        self.vectors: Floats | None = None
        """For each of `rows`, the mean of the tool's vector and the vectors of its lessons' requests."""
        if requests and tools is not None:
            means = np.array(
                [np.mean([tools[row], *(embedded[text] for text in texts)], axis=0) for row, texts in requests.items()]
            )
            self.vectors = unit(means)


@lru_cache(maxsize=PER_AGENT)
def _words(*requests: str) -> Bag:
    return counted((1.0, terms(request).words) for request in requests)
