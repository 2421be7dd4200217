"""Result views: whether the answer survives, what shaping costs, and the tokens that references save.

FOLDER holds the gzipped results, `cases.jsonl` with their questions, and the scoring rule `score.py`.
`--files` adds the questions of `data/view_questions.jsonl`, whose files `benchmarks.view_files` fetches.

The questions' answers are computed from the files or quoted from them, and nearly half of the questions in the tuning
and held-out halves are paraphrased. The token estimator was fitted to the first set. Measure with the embedding
model on a quiet machine, since a view does without the model after 3 seconds.
"""

import argparse
import asyncio
import csv
import gzip
import io
import json
import runpy
import statistics
import tempfile
import time
import tracemalloc
from collections import Counter, defaultdict
from pathlib import Path

from agentreach import Reach
from agentreach.core import codec

BUDGET = 800
MB = 1_000_000
QUESTIONS = Path(__file__).parent / "data" / "view_questions.jsonl"
KINDS = ("lookup", "aggregate", "extreme", "anomaly", "passage")


def compact(value):
    return value if isinstance(value, str) else codec.encode(value).decode()


def load(file):
    text = gzip.decompress(file.read_bytes()).decode()
    return codec.decode(text) if "json" in file.name else text


def serve(reach, results):
    """A tool that answers with one of `results`, by its key."""

    @reach.tool(effect="read", timeout=120)
    async def fetch(key: int):
        """A recorded result."""
        return results[key]


def questions(folder, files):
    """Yields each question with the path of its file and the name of its set."""
    for case in map(json.loads, (folder / "cases.jsonl").read_text("utf-8").splitlines()):
        yield case, folder / case["file"], "first set"
    for case in map(json.loads, QUESTIONS.read_text("utf-8").splitlines() if files else ()):
        yield case, files / case["file"], case["half"]


async def answerability(reach, options, score):
    cases = list(questions(options.folder, options.files))
    files = sorted({file for _, file, _ in cases})
    results = [load(file) for file in files]
    serve(reach, results)
    await reach.ready()
    session, tallies = await reach.session(), defaultdict(Counter)
    for case, file, name in cases:
        key, needles = files.index(file), case["must_contain"]
        view = (await session.call("fetch", {"key": key}, intent=case["question"], budget=BUDGET)).text
        is_kept = score["answerable"](view, needles, BUDGET)
        tallies[name].update(
            {case["kind"]: 1, (case["kind"], "kept"): is_kept},
            questions=1,
            view=is_kept,
            cut=score["answerable"](compact(results[key]), needles, BUDGET),
            over=score["tokens"](view) > BUDGET,
        )
        # The held-out half stays a fair test only while nobody reads its misses.
        if options.misses and not is_kept and name != "held out":
            print(f"{case['file']}: {case['question']} {needles}")
    tallies["all"] = sum(tallies.values(), Counter())
    print(f"Answerable in {BUDGET} tokens")
    for name, tally in tallies.items():
        total = tally["questions"]
        print(
            f"  {name:9} view {tally['view']}/{total} ({tally['view'] / total:.0%}),"
            f" cut at the budget {tally['cut'] / total:.0%}, views over budget {tally['over']};",
            ", ".join(f"{kind} {tally[kind, 'kept']}/{tally[kind]}" for kind in KINDS),
        )


def rows(size):
    return [
        {"id": n, "name": f"item {n}", "city": f"city {n % 311}", "price": n * 37 % 9973 / 100, "open": n % 9 == 0}
        for n in range(size // 78)
    ]


def log(size):
    line = "2027-01-02 08:{:02}:{:02} INFO worker-{} finished job {} for tenant t{} in {} ms\n"
    return "".join(line.format(n // 60 % 60, n % 60, n % 8, n, n % 311, n * 37 % 997) for n in range(size // 78))


async def seconds(work):
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


async def cost(reach, sizes):
    results = {1: "ok"}
    serve(reach, results)
    session = await reach.session()

    def large():
        return session.call("fetch", {"key": 0}, intent="which in city 17 has the highest price?", budget=BUDGET)

    async def small_calls(until):
        times = []
        while not until(times):
            times.append(await seconds(session.call("fetch", {"key": 1})) * 1000)
            await asyncio.sleep(0.002)
        times.sort()
        return f"p50 {times[len(times) // 2]:.2f}, p99 {times[len(times) * 99 // 100]:.1f}, max {times[-1]:.0f} ms"

    print(f"Small calls alone: {await small_calls(lambda times: len(times) == 300)}")
    print("A whole call, with its result shaped, encrypted and stored")
    for make in (rows, log):
        for size in sizes:
            results[0] = make(size * MB)
            took = statistics.median([await seconds(large()) for _ in range(5 if size == 1 else 1)])
            bare = await seconds(asyncio.to_thread(lambda: json.loads(json.dumps(results[0]))))
            running = asyncio.create_task(large())
            beside = await small_calls(lambda times, running=running: times and running.done())
            print(
                f"  {make.__name__:4} {size:2} MB: {took * 1000:5.0f} ms, {took * 1000 / size:3.0f} ms/MB,"
                f" {took / bare:4.1f} × json.dumps and loads; small calls meanwhile {beside}"
            )
        for size in sizes[:2]:
            results[0] = make(size * MB)
            tracemalloc.start()
            await large()
            print(
                f"  {make.__name__:4} {size:2} MB: peak memory {tracemalloc.get_traced_memory()[1] / size / MB:.1f} ×"
            )
            tracemalloc.stop()


async def airports(reach, folder, score):
    """The model is scripted. What it writes and reads is counted, with references and with results passed through."""
    table, sent = list(csv.DictReader(io.StringIO(load(folder / "airports.csv.gz")))), []

    @reach.tool(effect="read")
    async def airports() -> list[dict]:
        """Every airport."""
        return table

    @reach.tool(effect="read")
    async def report(cities: list[dict]) -> str:
        """A report on cities and their counts."""
        return "\n".join(f"{row['city']}: {row['count']} airports" for row in cities)

    @reach.tool(effect="write")
    async def mail(to: str, body: str) -> str:
        """Mail a text."""
        sent.append(body)
        return "queued"

    async def step(name, arguments, budget=None):
        nonlocal tokens
        outcome = await session.use(name, arguments, budget=budget)
        assert outcome.ok, outcome.text
        tokens += score["tokens"](name + compact(arguments)) + score["tokens"](outcome.text)
        return outcome

    session, tokens = await reach.session(), 0
    everything = json.loads((await step("airports", {}, budget=10**7)).text)
    top = Counter(row["city"] for row in everything if row["state"] == "TX").most_common(10)
    text = (await step("report", {"cities": [{"city": city, "count": count} for city, count in top]})).text
    await step("mail", {"to": "ops@example.com", "body": text})
    through = tokens

    session, tokens = await reach.session(), 0
    handle = (await step("airports", {})).handle
    query = {"filter": "state = 'TX'", "group": "city", "sort": "count desc", "limit": 10}
    await step("read_result", {"handle": handle, **query, "save_as": "top"})
    await step("report", {"cities": {"$from": "top"}})
    await step("mail", {"to": "ops@example.com", "body": {"$from": "report_1"}})

    assert sent == [text, text]
    print(f"Airports: {tokens:,} tokens by reference, {through:,} through the model, {1 - tokens / through:.1%} fewer")


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", type=int, nargs="*", default=[1, 5, 50], help="megabytes; none skips the timing")
    parser.add_argument("--files", type=Path, help="the folder that benchmarks.view_files filled")
    parser.add_argument("--model", default="none", help="the value of routing.model")
    parser.add_argument("--misses", action="store_true", help="lists the misses, except those of the held-out half")
    options = parser.parse_args()
    score = runpy.run_path(str(options.folder / "score.py"))
    parts = [(answerability, options, score), (airports, options.folder, score)]
    for part, *arguments in parts + [(cost, options.sizes)] * bool(options.sizes):
        with tempfile.TemporaryDirectory() as folder:
            async with Reach(store=f"{folder}/reach.db", routing={"model": options.model}) as reach:
                await part(reach, *arguments)


if __name__ == "__main__":
    asyncio.run(main())
