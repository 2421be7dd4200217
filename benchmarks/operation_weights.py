"""Fits the weights that tell an API's operations apart, and scores them on APIs that they were not fitted on.

DESCRIPTIONS is as for `benchmarks.api_search`, and DATA as for `benchmarks.routing`. The requests are those of
benchmarks/requests/tuning.jsonl, and of any more files that `--requests` names. Each API is imported beside ToolE's
tools, with as many of ToolE's requests, so that the weights also keep operations level with other tools.

The model is a softmax over each request's best candidates, fitted by Newton's method with a ridge penalty. The
candidates, and the evidence for the weights behind `confident`, come from the shipped weights. So run it again after
changing those.
"""

import argparse
import asyncio
import json
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agentreach.routing.embedding import DEFAULT_MODEL
from agentreach.routing.embedding.embedders import LocalEmbedder
from agentreach.routing.search.confidence import Evidence
from agentreach.routing.search.history import History
from agentreach.routing.search.index import Index
from agentreach.routing.search.operation_scores import FUSED, LEXICAL, WEIGHTS, ModeWeights, OperationScorer, Weights
from agentreach.routing.search.ranking import Ranking, Scores, shortlist
from agentreach.routing.search.request import Embedded, Request
from agentreach.routing.search.vectors import Vectors
from agentreach.storage.routing import ModelOutputs
from benchmarks.api_search import REQUESTS, imported
from benchmarks.calibration import regression
from benchmarks.routing import Sets, heading, row

CANDIDATES, FOLDS, RIDGE = 80, 6, 1.0
TABLE = np.shape(WEIGHTS.actions)
CELLS = int(np.prod(TABLE))
SHARED = CELLS + len(WEIGHTS) - 1
SIZE = SHARED + 2 * len(LEXICAL)


class Sample(NamedTuple):
    """One search. The arrays have a line for each candidate."""

    fold: int
    fused: bool
    for_api: bool
    base: np.ndarray
    features: np.ndarray
    right: np.ndarray
    is_operation: np.ndarray
    evidence: tuple
    first_is_right: bool


def named(weights):
    """Returns a vector of weights as the shared, the lexical and the fused weights."""
    table = tuple(map(tuple, weights[:CELLS].reshape(TABLE).tolist()))
    lexical, fused = weights[SHARED:].reshape(2, -1).tolist()
    return Weights(table, *weights[CELLS:SHARED].tolist()), ModeWeights(*lexical), ModeWeights(*fused)


async def samples(index, vectors, cases, fold):
    """The score is linear in the weights, so a feature is the score with that weight at 1 and the others at 0."""
    units = [named(each) for each in np.eye(SIZE)]
    scorers = [(OperationScorer(index.operations, index.breadth, shared), modes) for shared, *modes in units]
    strength, everything = index.operations.strength, np.ones(len(index.tools), bool)
    for text, names, for_api in cases:
        request, right = Request(text), np.array([tool.name in names for tool in index.tools])
        asked = text, request.terms[0].words, request.synonyms[0]
        for fused, shipped in enumerate((LEXICAL, FUSED)):
            if fused:
                request.embedded = Embedded(await vectors.fresh(request.texts), index.vectors, vectors.floor)
            scores = Scores(index, History(index, (), None, {}), request, allowed=everything, favoured=[])
            lexical = scores.lexical[0] / (1 - shipped.lexical * strength)
            base = scores.total[0] - scores.operation[0] - scores.lexical[0] + lexical
            features = [
                scorer.scores(*asked, modes[fused]) - modes[fused].lexical * strength * lexical
                for scorer, modes in scorers
            ]
            best = np.argsort(-scores.total[0], kind="stable")[:CANDIDATES]
            found = Ranking(scores, shortlist(scores, 1, {}), {}, lambda _: 0).explain(1)
            first = index.rows[found.reasons[0].name] if found.reasons else None
            verdict = (found.evidence, right[first]) if first in index.operations.details else ((), False)
            candidates = base[best], np.array(features).T[best], right[best], strength[best] > 0
            yield Sample(fold, bool(fused), for_api, *candidates, *verdict)


def softmax(scores):
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def fit(known):
    known = [each for each in known if each.right.any()]
    base, features, right = (
        np.array([getattr(each, part) for each in known]) for part in ("base", "features", "right")
    )
    weights, flat = np.zeros(SIZE), features.reshape(-1, SIZE)
    for _ in range(40):
        scores = base + features @ weights
        chance, wanted = softmax(scores), softmax(np.where(right, scores, -np.inf))
        expected = np.einsum("rc,rcf->rf", chance, features)
        curvature = flat.T * chance.ravel() @ flat - expected.T @ expected + RIDGE * np.eye(SIZE)
        # Half steps, since whole ones overshoot from so far off.
        weights += np.linalg.solve(curvature, (wanted - chance).ravel() @ flat - RIDGE * weights) / 2
    return weights


def tops(scored, *, alone=False):
    """`alone` leaves ToolE's tools out of the ranking."""
    hits = []
    for each, weights in scored:
        scores = np.where(each.is_operation | (not alone), each.base + each.features @ weights, -np.inf)
        hits.append(each.right[np.argsort(-scores)])
    hits = np.array(hits)
    return " / ".join(f"{100 * hits[:, :top].any(axis=1).mean():.1f}" for top in (1, 5))


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("descriptions", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--requests", type=Path, action="append", default=[REQUESTS.with_name("tuning.jsonl")])
    parser.add_argument("--store", type=Path, help="a SQLite file that keeps the vectors for the next run")
    options = parser.parse_args()
    requests = [json.loads(line) for file in options.requests for line in file.read_bytes().splitlines()]
    specs, sets, known = sorted({each["spec"] for each in requests}), Sets(options.data, None, None), []
    others = [(case.query, case.tools, False) for case in sets.cases("toole") if not sets.held_out(case)]
    for at, spec in enumerate(specs):
        own = [each for each in requests if each["spec"] == spec]
        cases = [(each["query"], [f"api_{name}" for name in each["tools"]], True) for each in own]
        cases += random.Random(at).sample(others, len(own))
        async with imported(options.descriptions / spec, "lexical", options.store) as reach:
            await reach.register(*sets.tools("toole"))
            index = Index(reach.engine.registry.tools, {})
            vectors = Vectors(LocalEmbedder(DEFAULT_MODEL), ModelOutputs(reach.engine.store))
            await vectors.start()
            index.place(await vectors.of(index.texts(), {}))
            known += [each async for each in samples(index, vectors, cases, at % FOLDS)]
            await vectors.close()
    by_fold = [fit([each for each in known if each.fold != fold]) for fold in range(FOLDS)]
    columns = "Search", "An API alone", "Beside ToolE", "ToolE's requests"
    heading("Top-1 / top-5 by weights that were fitted on other APIs, percent", *columns)
    for fused, mode in enumerate(("lexical", "fused")):
        scored = [(each, by_fold[each.fold]) for each in known if each.fused == fused]
        own, other = ([one for one in scored if one[0].for_api == for_api] for for_api in (True, False))
        row(mode, tops(own, alone=True), tops(own), tops(other))
    print("\nWEIGHTS = {}\nLEXICAL = {}\nFUSED = {}\n".format(*named(fit(known).round(2))))
    for fused, name in enumerate(("LEXICAL_API", "FUSED_API")):
        judged = [(each.evidence, each.first_is_right) for each in known if each.fused == fused and each.evidence]
        print(f"{name} = {Evidence(*regression(*map(np.array, zip(*judged, strict=True))).round(2).tolist())}")


if __name__ == "__main__":
    asyncio.run(main())
