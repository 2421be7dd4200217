"""How well search finds the operation of a real API for an everyday request.

DESCRIPTIONS is a folder of gzipped API descriptions; benchmarks/requests/README.md says where each comes from. Each is
imported whole, as the only source, and no server is called. Only totals are printed, so that the misses stay unseen.
"""

import argparse
import asyncio
import gzip
import json
import re
import statistics
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from agentreach import Reach
from agentreach.text.tokens import estimate
from benchmarks.routing import MODES, heading, row

REQUESTS = Path(__file__).with_name("requests") / "held_out.jsonl"


@asynccontextmanager
async def imported(description, mode, store=None):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, description.stem)
        file.write_bytes(gzip.decompress(description.read_bytes()))
        source = {"openapi": {"spec": str(file), "base_url": "http://127.0.0.1"}}
        routing = {**MODES[mode], "learn": False}
        async with Reach(store=str(store or "memory"), routing=routing, sources={"api": source}) as reach:
            await reach.ready()
            yield reach
            if problems := reach.engine.router.problems:
                raise SystemExit(problems[0])


async def judged(reach, request):
    """Returns whether a right tool is first, in five and named at all, then `confident` and the answer's tokens."""
    right = {f"api_{name}" for name in request["tools"]}
    if unknown := [name for name in right if not reach.engine.registry.named(name)]:
        raise SystemExit(f"{request['spec']} has no operation {unknown[0]}")
    answer = await (await reach.session()).use("find_tools", {"query": request["query"]})
    hits = [candidate.name in right for candidate in answer.candidates]
    named = not right.isdisjoint(re.findall(r"[\w-]+", answer.text))
    return any(hits[:1]), any(hits[:5]), named, answer.data["confident"], estimate(answer.text)


def report(mode, label, results):
    first, in_five, named, confident, tokens = zip(*results, strict=True)
    shares = (f"{100 * statistics.mean(each):.1f}" for each in (first, in_five, named))
    sure = [right for right, said in zip(first, confident, strict=True) if said]
    row(
        mode,
        label,
        len(first),
        *shares,
        f"{sum(sure)} of {len(sure)}",
        f"{statistics.mean(tokens):.0f} / {max(tokens)}",
    )


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("descriptions", type=Path)
    parser.add_argument("--requests", type=Path, default=REQUESTS)
    parser.add_argument("--store", type=Path, help="a SQLite file that keeps the vectors for the next run")
    options = parser.parse_args()
    requests = [json.loads(line) for line in options.requests.read_bytes().splitlines()]
    columns = "First, %", "In five, %", "Named, %", "Right when confident", "Tokens, mean / most"
    heading("The first answer of `find_tools`", "Search", "Language", "Requests", *columns)
    for mode in MODES:
        english, chinese = [], []
        for spec in sorted({request["spec"] for request in requests}):
            async with imported(options.descriptions / spec, mode, options.store) as reach:
                for request in (each for each in requests if each["spec"] == spec):
                    (english if request["query"].isascii() else chinese).append(await judged(reach, request))
        for label, results in (("Both", english + chinese), ("English", english), ("Chinese", chinese)):
            if results:
                report(mode, label, results)


if __name__ == "__main__":
    asyncio.run(main())
