"""How well `find` ranks, how far `confident` can be trusted, and how fast it is, beside FastMCP's search.

DATA has a folder for each set, with tools.jsonl and queries.jsonl. A third of the requests, picked by hash, are held
out: no weight or threshold was chosen on them.
"""

import asyncio
import json
import os
import statistics
import subprocess
import tempfile
import time
import zlib
from contextlib import asynccontextmanager
from itertools import cycle, islice
from pathlib import Path

from agentreach import Found, Reach
from agentreach.core.outcome import Candidate
from agentreach.routing.evaluation import DEPTH, evaluate, read_cases
from benchmarks import common

MEAN_OF = ["ace_zh", "bfcl", "livemcp", "seal", "toole", "toole_zh"]
MODES = {"lexical": {"model": "none"}, "fused": {}}
SECTIONS = ["ranking", "confidence", "speed"]
MANY_TOOLS = 10_000
MIXED = "ToolE and a quarter of ACE"
EXEMPLIFIED = "toole, three examples on every other tool"


class Sets:
    def __init__(self, folder, store, peers):
        self.folder, self.store, self.peers = folder, store, peers
        # A translated request is held out together with its original.
        self.originals = {row["query"]: row["query_en"] for row in self.rows("toole_zh/queries.jsonl")}

    def rows(self, file):
        return [json.loads(line) for line in (self.folder / file).read_bytes().splitlines()]

    def tools(self, name):
        if name == MIXED:
            return self.tools("toole") + self.tools("ace_zh")[::4]
        if name == EXEMPLIFIED:
            tools, past = self.tools("toole"), self.cases("toole", file="history.jsonl")
            for tool in tools[::2]:
                tool["examples"] = [case.query for case in past if tool["name"] in case.tools][:3]
            return tools
        return [
            {"name": row["name"], "description": row["description"], "input": row["input_schema"], "mock": {}}
            for row in self.rows(f"{name}/tools.jsonl")
        ]

    def cases(self, name, needing=(1,), file="queries.jsonl"):
        return [case for case in read_cases(self.folder / name / file) if len(case.tools) in needing]

    def held_out(self, case):
        return zlib.crc32(self.originals.get(case.query, case.query).encode()) % 3 == 0

    @asynccontextmanager
    async def reach(self, mode, tools):
        async with Reach(store=str(self.store), routing=MODES[mode]) as reach:
            await reach.engine.router.forget(None)
            await reach.register(*tools)
            await reach.ready()
            yield reach
            if problems := reach.engine.router.problems:
                raise SystemExit(problems[0])

    def fastmcp(self, tools, cases):
        given = json.dumps({"tools": tools, "queries": [case.query for case in cases]}).encode()
        command = [self.peers / "bin" / "python", "-P", Path(__file__).with_name("fastmcp_search.py")]
        return json.loads(subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout)

    async def answers(self, mode, name, cases, past):
        if mode == "FastMCP":
            found = self.fastmcp(self.tools(name), cases)["names"]
            return {text: Found([Candidate(each, 0) for each in names], False) for text, names in found.items()}
        async with self.reach(mode, self.tools(name)) as reach:
            session = await reach.session()
            for case in past:
                await session.feedback(case.query, tool=case.tools[0])
            return {case.query: await session.find(case.query, limit=DEPTH) for case in cases}

    async def reports(self, mode, name, cases, past=()):
        """For all the requests, the tuning ones and the held-out ones."""
        answers = await self.answers(mode, name, cases, past)

        async def find(text, **_):
            return answers[text]

        splits = [cases, *([case for case in cases if self.held_out(case) == held] for held in (False, True))]
        return [await evaluate(find, split) for split in splits]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def tops(*reports):
    return " / ".join(f"{statistics.mean(getattr(each, top) for each in reports):.1f}" for top in ("top1", "top5"))


async def ranking(sets):
    heading("Top-1 / top-5, percent", "Search", *MEAN_OF, "Mean", "Tuning", "Held out")
    for mode in ("FastMCP", *MODES):
        splits = list(zip(*[await sets.reports(mode, name, sets.cases(name)) for name in MEAN_OF], strict=True))
        row(mode, *map(tops, splits[0]), *(tops(*split) for split in splits))
    heading(f"Top-1 / top-5 in two languages: {MIXED}", "Requests", "All", "Tuning", "Held out")
    for name in ("toole_zh", "toole"):
        row(name, *map(tops, await sets.reports("fused", MIXED, sets.cases(name))))
    heading("nDCG@5", "Requests", "Search", "All", "Tuning", "Held out")
    for name in ("toole_multi", "seal"):
        for mode in ("FastMCP", *MODES):
            reports = await sets.reports(mode, name, sets.cases(name, needing=range(2, 100)))
            row(f"{name}, several tools", mode, *(report.ndcg5 for report in reports))
    for mode in MODES:
        reports = await sets.reports(mode, "toole", sets.cases("toole"), sets.cases("toole", file="history.jsonl"))
        row("toole, ten past requests a tool", mode, *(report.ndcg5 for report in reports))
    for mode in MODES:
        row(EXEMPLIFIED, mode, *(report.ndcg5 for report in await sets.reports(mode, EXEMPLIFIED, sets.cases("toole"))))


async def confidence(sets):
    from agentreach.routing.search import confidence
    from benchmarks import calibration

    families = sorted({name.split("_")[0] for name in MEAN_OF})
    columns = (*families, "Pooled", "Held out", "3 to 40 tools", "Held out")
    heading("`confident`: precision / coverage, percent", "Search", "Fitted on", *columns)
    fitted = {}
    for mode, shipped in zip(MODES, (confidence.LEXICAL, confidence.FUSED), strict=True):
        known = []
        for name in (*MEAN_OF, "toole_oos"):
            family, tools, cases = name.split("_")[0], sets.tools(name), sets.cases(name, needing=(0, 1))
            async with sets.reach(mode, tools) as reach:
                known += await calibration.samples(await reach.session(), family, cases, sets.held_out)
            if name in MEAN_OF:
                async with sets.reach(mode, []) as reach:
                    known += await calibration.small_samples(reach, family, tools, cases, sets.held_out)
        for label, judged in (
            ("other sets", calibration.across_sets(known)),
            ("every set, as shipped", calibration.verdicts(known, shipped)),
        ):
            groups = (
                [(each, sure) for each, sure in judged if each.small == small and each.held_out >= held]
                for small in (False, True)
                for held in (False, True)
            )
            each_family = ([one for one in judged if one[0].family == name and not one[0].small] for name in families)
            row(mode, label, *map(calibration.precision_and_coverage, (*each_family, *groups)))
        fitted[mode] = calibration.fit(known)
    for mode, weights in fitted.items():
        print(f"\nFitted now, {mode}: {weights}")


async def speed(sets):
    pool = [tool for name in MEAN_OF[:-1] for tool in sets.tools(name)]
    tools = [{**tool, "name": f"{tool['name']}_{at}"} for at, tool in enumerate(islice(cycle(pool), MANY_TOOLS))]
    cases = [case for name in MEAN_OF for case in sets.cases(name)][::4]
    os.sched_setaffinity(0, {common.GATEWAY_CORE})
    heading(f"One search of {MANY_TOOLS:,} tools on one core, ms", "Search", "Median", "p95")
    timings = {"FastMCP": sets.fastmcp(tools, cases[::10])["seconds"][1:]}
    for mode in MODES:
        async with sets.reach(mode, tools) as reach:
            session, timings[mode] = await reach.session(), []
            for case in cases:
                began = time.perf_counter()
                await session.find(case.query)
                timings[mode].append(time.perf_counter() - began)
    for mode, seconds in timings.items():
        row(mode, *(f"{1000 * statistics.quantiles(seconds, n=20)[at]:.2f}" for at in (9, 18)))


async def main():
    parser = common.arguments(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=SECTIONS, action="append")
    parser.add_argument("--store", type=Path, help="a SQLite file that keeps the vectors for the next run")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        sets = Sets(options.data, options.store or Path(folder, "reach.db"), options.peers)
        for section in (ranking, confidence, speed):
            if section.__name__ in (options.only or SECTIONS):
                await section(sets)


if __name__ == "__main__":
    asyncio.run(main())
