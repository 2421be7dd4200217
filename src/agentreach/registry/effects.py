"""What a tool does, when its author did not say."""

import re

from agentreach.core.spec import Effect


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_DESTRUCTIVE = _words(
    "delete del remove rm drop destroy purge wipe erase truncate clear flush prune revoke uninstall terminate kill "
    "shutdown reboot reset cancel deactivate ban send pay refund withdraw "
    "删除 移除 清空 清除 销毁 撤销 注销 卸载 取消 重置 发送 支付 付款 退款"
)
_HARMLESS = _words(
    "get list read find search query fetch retrieve show describe count check lookup view preview estimate calculate "
    "validate is has can 查询 获取 查看 搜索 列出 读取 统计 检查"
)
# These verbs are nouns as well: refund_status reports on a refund, and makes none.
_ALSO_NOUNS = _words("refund pay ban 支付 付款 退款")
_REPORTS = _HARMLESS | _words("status history policy info details detail 状态 记录 详情 列表")
_MONEY_AND_MESSAGES = _words(
    "charge transfer payment payout refund purchase checkout sms mms email mail message "
    "转账 扣款 支付 付款 退款 汇款 短信 邮件 消息"
)

_CHINESE = sorted(word for word in _DESTRUCTIVE | _REPORTS | _MONEY_AND_MESSAGES if not word.isascii())
_WORD = re.compile("|".join([r"[A-Z]+(?![a-z])", r"[A-Z]?[a-z]+", "并", *_CHINESE]))


def infer_effect(name: str, hint: Effect | None) -> Effect:
    """`hint` is what the protocol says: GET is read, DELETE is destructive."""
    words = [word.lower() for word in _WORD.findall(name)]
    if hint == "destructive" or any(map(_verb_destroys, re.split(r"\b(?:and|or|then)\b|并", " ".join(words)))):
        return "destructive"
    if hint == "read":
        return "read"
    if any(word.removesuffix("s") in _MONEY_AND_MESSAGES or word in _MONEY_AND_MESSAGES for word in words):
        return "destructive"
    return "write"


def _verb_destroys(clause: str) -> bool:
    words = clause.split()
    verb = next((word for word in words if word in _DESTRUCTIVE or word in _HARMLESS), None)
    if verb in _ALSO_NOUNS and words[-1] in _REPORTS:
        return False
    return verb in _DESTRUCTIVE
