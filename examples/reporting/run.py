"""Sales query, report file, email: from a plan, then from a sentence in English and in Chinese.

pip install aiosmtpd && python examples/reporting/run.py
"""

import asyncio
import os
import sqlite3
import tempfile
from contextlib import closing
from email import message_from_bytes, policy
from pathlib import Path

from aiosmtpd.smtp import SMTP

from agentreach import Reach

PLAN = [
    {"id": "sales", "tool": "top_products", "arguments": {"month": "last month", "top": 10}},
    {"id": "report", "tool": "write_report", "arguments": {"rows": {"$from": "sales"}}},
    {
        "id": "mail",
        "tool": "send_email",
        "arguments": {"email": "me@example.com", "attachment": {"$from": "report.path"}},
    },
]
SENTENCES = [
    "Email me@example.com last month's top ten products as a table",
    "查询上个月销量前十名的产品，生成报表，然后发邮件给 me@example.com",
]


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


def make_sales(file):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("CREATE TABLE sales (day, product, units, price)")
        insert = "INSERT INTO sales VALUES (date('now', 'start of month', '-1 month'), ?, ?, 5)"
        database.executemany(insert, [(f"product {number}", number) for number in range(1, 31)])


async def follow(session, outcome, inbox):
    """Plays the person who approves."""
    while held := outcome.approval:
        print(f"  held: {held.tool}, with {len(inbox)} emails sent")
        outcome = await session.approve(held.id)
    print(f"  the model reads: {outcome.text}")
    message = inbox.pop()
    rows = next(message.iter_attachments()).get_content().count("<tr>") - 1
    print(f"  {message['To']} got a table of {rows} products")


async def main(folder):
    inbox = Inbox()
    make_sales(folder / "sales.db")
    loop = asyncio.get_running_loop()
    async with await loop.create_server(lambda: SMTP(inbox, hostname="localhost"), "127.0.0.1", 0) as smtp:
        os.environ.update(REPORTING_FOLDER=str(folder), REPORTING_SMTP_PORT=str(smtp.sockets[0].getsockname()[1]))
        async with Reach.from_file(Path(__file__).parents[1] / "reach.yaml") as reach:
            session = await reach.session(agent="analyst")
            print("One plan")
            await follow(session, await session.run(PLAN), inbox)
            for sentence in SENTENCES:
                print(sentence)
                await follow(session, await session.ask(sentence), inbox)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
