"""How often `ask` fills in the right arguments, given the right tool: by rules, and with an LLM.

python -m benchmarks.arguments DATA [--llm URL --model NAME --sample 30]

DATA has a folder for each set, with tools.jsonl and queries.jsonl. Every third request is kept aside: rules are
written against the others, and only those kept aside are scored unless --tuning is given.
"""

import argparse
import asyncio
import json
from collections import Counter
from pathlib import Path

from agentreach import Reach


def read(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def same(value, wanted):
    """Text is compared without case or outer spaces, and an object may have only the wanted keys."""
    if isinstance(wanted, dict):
        return (
            isinstance(value, dict) and value.keys() == wanted.keys() and all(same(value[k], wanted[k]) for k in wanted)
        )
    if isinstance(wanted, list):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(same, value, wanted))
    return str(value).strip().lower() == str(wanted).strip().lower() or value == wanted


def score(outcome, query):
    """The tools are writes, so a call that would have run is held, and shows its arguments."""
    if outcome.approval is None:
        return Counter(requests=1, asked=outcome.status == "needs_input")
    given, accepted = outcome.approval.arguments, query["arguments"]
    right = {name for name in given if any(same(given[name], wanted) for wanted in accepted.get(name, ()))}
    needed = {name for name, values in accepted.items() if values} - set(query.get("optional", ()))
    exact = len(right) == len(given) and needed <= right
    return Counter(requests=1, called=1, exact=exact, values=len(given), right=len(right))


async def run(folder, options, llm):
    queries = [query for query in read(folder / "queries.jsonl") if "arguments" in query and len(query["tools"]) == 1]
    queries = [query for at, query in enumerate(queries) if (at % 3 == 2) != options.tuning][: options.sample]
    names, tally = {query["tools"][0] for query in queries}, Counter()
    async with Reach(store="memory", routing={"model": "none"}, llm=llm) as reach:
        await reach.register(
            *(
                {"name": tool["name"], "description": tool["description"], "input": tool["input_schema"]}
                | {"effect": "write", "mock": {"data": "done"}}
                for tool in read(folder / "tools.jsonl")
                if tool["name"] in names
            )
        )
        for query in queries:
            outcome = await (await reach.session()).ask(query["query"], hint=query["tools"][0])
            tally += score(outcome, query)
            tally["fell back"] += any(warning.startswith("Rules read") for warning in outcome.warnings)
    return tally


def report(name, method, tally):
    shares = [tally[key] / tally["requests"] for key in ("exact", "asked", "called")]
    shares.append(tally["right"] / max(tally["values"], 1))
    print(
        f"| {name} | {method} | {tally['requests']} | {' | '.join(f'{s:.0%}' for s in shares)} | {tally['fell back']} |"
    )


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--llm", metavar="URL", help="an OpenAI-compatible server, such as http://127.0.0.1:8080/v1")
    parser.add_argument("--model", default="default")
    parser.add_argument("--sample", type=int, help="the most requests to take from each set")
    parser.add_argument("--tuning", action="store_true", help="score the two thirds that rules were written against")
    options = parser.parse_args()
    methods = {"rules": None}
    if options.llm:
        methods[options.model] = {"base_url": options.llm, "model": options.model, "timeout": 120}

    print("| Set | Filled by | Requests | Whole call right | Asked for more | Called | Values right | LLM failures |")
    print("|---" * 8 + "|")
    for method, llm in methods.items():
        total = Counter()
        for path in sorted(options.data.glob("*/queries.jsonl")):
            if tally := await run(path.parent, options, llm):
                report(path.parent.name, method, tally)
                total += tally
        report("all", method, total)


if __name__ == "__main__":
    asyncio.run(main())
