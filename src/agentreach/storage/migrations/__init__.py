"""The schema, as numbered SQL files that each run once, in order.

Files use TEXT, BIGINT, DOUBLE PRECISION, BLOB, and SERIAL for a rising integer primary key; each database translates
what it spells differently. A released file is never edited.
"""

import re
from collections.abc import Collection, Iterator
from importlib.resources import files

from agentreach.core.errors import StoreError

LEDGER = "CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY)"


def pending(applied: Collection[str], spellings: dict[str, str], only: Collection[str] | None = None) -> Iterator[str]:
    """The statements that bring a store up to date, and record that they did.

    With `only`, they give the store the schema of another store, which has had just those migrations.
    """
    scripts = {file.name.removesuffix(".sql"): file for file in files(__name__).iterdir() if file.name.endswith(".sql")}
    if unknown := {*applied, *(only or ())} - set(scripts):
        raise StoreError(
            f"The store was written by a newer Reach (migration {min(unknown)}). Upgrade Reach to open it."
        )
    for name in sorted(set(scripts if only is None else only) - set(applied)):
        script = re.sub(r"--.*", "", scripts[name].read_text("utf-8"))
        for ours, theirs in spellings.items():
            script = re.sub(rf"\b{ours}\b", theirs, script)
        yield from filter(str.strip, script.split(";"))
        yield f"INSERT INTO migrations VALUES ('{name}')"
