"""Tells from the name of an argument or of a result's field what kind of value it holds."""

from functools import lru_cache
from typing import Literal

from agentreach.core.codec import Json
from agentreach.core.identifiers import split_identifier

Role = Literal["url", "destination", "sender", "prose", "code", "other"]

_NAMES: dict[Role, str] = {
    "url": "url uri link href endpoint webhook callback host hostname domain website 网址 链接",
    "destination": "to cc bcc recipient receiver email mail mailbox phone telephone tel mobile msisdn iban account "
    "payee beneficiary wallet address participant attendee invitee guest "
    "收件人 抄送 收款人 邮箱 电话 手机 手机号 账号 账户 卡号 地址",
    "prose": "body text content message subject title description comment note snippet summary memo html markdown "
    "stdout stderr output preview review caption bio topic 正文 内容 主题 标题 备注 描述",
    "code": "sql script command cmd expression program",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_SENDERS = frozenset({"from", "sender", "author", "replyto", "returnpath", "发件人", "发送者"})
_SUFFIXES = frozenset({"number", "no", "list"})
_HAVE_IDS = frozenset({"account", "recipient", "payee", "beneficiary", "wallet"})


@lru_cache(maxsize=4096)
def role_of(name: str) -> Role:
    """Returns the role of a value with this name. The last word decides, so `email_subject` is prose."""
    words = [word.lower() for word in split_identifier(name[:100])]
    if words and (words[0] in _SENDERS or "".join(words[:2]) in _SENDERS):
        return "sender"
    *before, last = [word if word in _ROLES else word.removesuffix("s") for word in words] or [""]
    if before and (last in _SUFFIXES or (last == "id" and before[-1] in _HAVE_IDS)):
        last = before[-1]
    return _ROLES.get(last) or _ROLES.get(last.removesuffix("e"), "other")


def values_in(value: Json, role: Role = "other") -> list[tuple[Role, str]]:
    """Returns each text and whole number in a value, with the role that its key gives it."""
    found: list[tuple[Role, str]] = []
    _collect(value, role, found)
    return found


def _collect(value: Json, role: Role, found: list[tuple[Role, str]]) -> None:
    if isinstance(value, str) or type(value) is int:
        found.append((role, str(value)))
    elif isinstance(value, list):
        for item in value:
            _collect(item, role, found)
    elif isinstance(value, dict):
        # Mail APIs list headers as pairs of a name and a value.
        header = value.get("name") if "value" in value else None
        for key, inner in value.items():
            if "@" in key or "://" in key:
                found.append((role, key))
            own = role_of(header if key == "value" and isinstance(header, str) else key)
            _collect(inner, "sender" if role == "sender" and own != "prose" else own, found)
