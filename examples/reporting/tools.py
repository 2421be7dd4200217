"""The report writer and the mailer."""

import html
import os
import smtplib
import uuid
from email.message import EmailMessage
from pathlib import Path

from pydantic import BaseModel

from agentreach import tool


class Report(BaseModel):
    path: str


def _folder() -> Path:
    return Path(os.environ["REPORTING_FOLDER"])


@tool(effect="write")
def write_report(rows: list[dict]) -> Report:
    """Write rows to a report file, as a table. 生成报表, 做成表格"""
    lines = [list(rows[0]), *(row.values() for row in rows)] if rows else []
    cells = ("".join(f"<td>{html.escape(str(cell))}</td>" for cell in line) for line in lines)
    name = f"report-{uuid.uuid4().hex[:8]}.html"
    (_folder() / name).write_text(f"<table>{''.join(f'<tr>{line}</tr>' for line in cells)}</table>", "utf-8")
    return Report(path=name)


@tool(effect="destructive")
def send_email(email: str, attachment: str) -> str:
    """Send an email with an attachment. 发送邮件"""
    file = _folder() / Path(attachment).with_suffix(".html").name
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "reports@example.com", email, "Sales report"
    message.set_content("The report is attached.")
    message.add_attachment(file.read_text("utf-8"), subtype="html", filename=file.name)
    with smtplib.SMTP("127.0.0.1", int(os.environ["REPORTING_SMTP_PORT"]), "localhost") as server:
        server.send_message(message)
    return f"Sent to {email}."
