"""Builds tools and sources from their definitions, and fills in every default.

This includes inferring a tool's effect when its author did not declare the effect.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast, get_args

from agentreach.config.load import Config
from agentreach.config.origin import Misplaced
from agentreach.config.settings import SourceEntry
from agentreach.core.adapter import Adapter, Environment, Offer, Source
from agentreach.core.codec import Json
from agentreach.core.errors import ConfigError
from agentreach.core.identifiers import split_identifier
from agentreach.core.json_schema import InvalidSchema, validator, without_properties
from agentreach.core.model import Model
from agentreach.core.spec import TASK_TIMEOUT, Effect, ToolSpec
from agentreach.core.tool import Home, Tool, wire_name
from agentreach.registry.isolation import split_by_processes
from agentreach.registry.plugins import build_adapter
from agentreach.registry.remote_policy import RemotePolicy
from agentreach.registry.stand_ins import StandIns
from agentreach.registry.unusable import UnusableSource
from agentreach.storage.cluster import Peers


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
_WORD = re.compile("|".join(["[a-z]+", "并", *_CHINESE]))


def infer_effect(name: str, hint: Effect | None) -> Effect:
    """Infers a tool's effect from the words in its name.

    A tool is a read only if its protocol says so.

    Args:
        name: The tool's name.
        hint: The effect that the protocol implies. For example, GET is a read and DELETE is destructive.
    """
    words = _WORD.findall(" ".join(split_identifier(name)).lower())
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


READ_TIMEOUT = 5.0
WRITE_TIMEOUT = 15.0


def build_tool(
    spec: ToolSpec, adapter: Adapter[Any], name_limit: int, home: Home, offered: tuple[str, Offer] | None = None
) -> Tool:
    """Builds a tool from its definition, with the default effect, idempotency and timeout filled in.

    Args:
        spec: The tool's definition.
        adapter: The adapter that runs the tool.
        name_limit: The longest name that a model is shown.
        home: Where the tool was defined.
        offered: For a tool from a source, the source's name and its offer of the tool.
    """
    source, offer = offered or (None, None)
    # A source's name is no part of what its tool does: payments_get is a read.
    name, hint = (offer.name, offer.effect) if offer else (spec.name, adapter.effect)
    effect = spec.effect or infer_effect(name, hint)
    if spec.cache and effect != "read":
        raise Misplaced(f"only a read can be cached, and this tool's effect is {effect}", "cache")
    if spec.agent is not None and not adapter.delegates(offer and offer.target):
        raise Misplaced("only an A2A agent, or a Python function that takes a Session or a Brief, has one", "agent")
    if source is None:
        _check_schemas(spec)
        adapter.check(spec)
    if spec.idempotency == "key" and spec.idempotency_key.argument:
        # Reach sets that argument, so the model neither sees nor gives it.
        spec = spec.model_copy(update={"input": without_properties(spec.input, {spec.idempotency_key.argument})})
    usual = adapter.timeout or (READ_TIMEOUT if effect == "read" else WRITE_TIMEOUT)
    return Tool(
        name=spec.name,
        wire_name=wire_name(spec.name, name_limit),
        spec=spec,
        adapter=adapter,
        effect=effect,
        idempotency=spec.idempotency or ("safe" if effect == "read" else "none"),
        timeout=spec.timeout or (max(usual, TASK_TIMEOUT) if spec.task else usual),
        inferred=spec.effect is None,
        home=home,
        source=source,
        target=offer.target if offer else None,
        passthrough=offer.passthrough if offer else None,
        hints=offer.hints if offer else None,
    )


def _check_schemas(spec: ToolSpec) -> None:
    """Compiles a declared tool's schemas, so that a mistake in them is reported at once.

    A source's schemas can run to megabytes, so they are compiled on first use instead.
    """
    if spec.input.get("type", "object") != "object":
        raise Misplaced("the arguments are an object, so `type` must be object", "input", "type")
    for key, declared in (("input", spec.input), ("output", spec.output)):
        try:
            validator(declared or {})
        except InvalidSchema as error:
            raise Misplaced(str(error), key, *error.where) from None


class ToolBuilder:
    """Builds tools and sources with the credentials and services of one config. A reload makes a new builder."""

    def __init__(self, config: Config, environment: Environment, peers: Peers, earlier: Self | None = None) -> None:
        """Builds the tools and sources that the config defines, or raises `ConfigError`.

        Those that have not changed since the `earlier` builder are reused, so that they keep their connections.
        """
        self.config, settings = config, config.settings
        self._peers = peers
        # An unchanged credential stays the same object, and so keeps its token.
        had = environment.credentials
        credentials = {name: had[name] if had.get(name) == new else new for name, new in settings.credentials.items()}
        self.environment = replace(environment, credentials=credentials, services=settings.services)
        self.stand_ins: StandIns = earlier.stand_ins if earlier else StandIns(config, self.environment)
        self.tools: dict[str, Tool] = {}
        self.sources: dict[str, Source[Any]] = {}
        for name, entry in settings.tools.items():
            if earlier and earlier.config.settings.tools.get(name) == entry and self.same_dependencies(earlier, entry):
                self.tools[name] = earlier.tools[name]
                continue
            with config.origin.at("tools", name):
                given = {key: value for key, value in entry if key in entry.model_fields_set}
                self.tools[name] = self.tool(ToolSpec.model_validate({**given, "name": name}), "config")
        for name, source in settings.sources.items():
            old = earlier.config.settings.sources.get(name) if earlier else None
            same = earlier and old and old.model_extra == source.model_extra and self.same_dependencies(earlier, source)
            if earlier and same and not isinstance(earlier.sources[name], UnusableSource):
                self.sources[name] = earlier.sources[name]
            else:
                self.sources[name] = self._configured_source(name, source)

    def _configured_source(self, name: str, entry: SourceEntry) -> Source[Any]:
        if reason := self.config.unfilled.get(name):
            return UnusableSource(reason, self.environment)
        try:
            with self.config.origin.at("sources", name):
                return self.source(entry, "config", complete=("sources", name) not in self.config.placeholders)
        except ConfigError as error:
            if not entry.optional:
                raise
            return UnusableSource(str(error), self.environment)

    @cached_property
    def remote_policy(self) -> RemotePolicy:
        """The policy for tools and sources that are registered over the network."""
        adapters = [*(tool.adapter for tool in self.tools.values()), *self.sources.values()]
        return RemotePolicy(self.config.settings, self.environment, adapters)

    def tool(
        self, spec: ToolSpec, home: Home, *, adapter: Adapter[Any] | None = None, provider: str | None = None
    ) -> Tool:
        """Builds one tool. A tool whose home is the API must pass the remote policy."""
        if home == "api":
            adapter = self.remote_policy.tool_adapter(spec, provider)
        adapter = adapter or build_adapter(spec, self.environment, source=False)
        return self.stand_ins.apply(build_tool(spec, adapter, self.config.settings.name_limit, home))

    def source(self, entry: SourceEntry, home: Home, *, complete: bool = True) -> Source[Any]:
        """Builds one source's adapter. A source whose home is the API must pass the remote policy."""
        return self.stand_ins.source(entry, home, lambda: self._real_source(entry, home), complete=complete)

    def _real_source(self, entry: SourceEntry, home: Home) -> Source[Any]:
        if self._peers.divided and (split := split_by_processes(entry)):
            raise ConfigError(f"Several processes serve this store, and this source {split}")
        if home == "api":
            return cast(Source[Any], self.remote_policy.source_adapter(entry))
        return cast(Source[Any], build_adapter(entry, self.environment, source=True))

    def same_dependencies(self, other: Self, entry: Model) -> bool:
        """Returns whether the credentials and services that an entry names are the same in both builders."""
        return list(self._dependencies(entry.model_extra)) == list(other._dependencies(entry.model_extra))

    def _dependencies(self, settings: Json) -> Iterator[object]:
        """Yields each credential and service that the settings name, at any depth."""
        for key, value in settings.items() if isinstance(settings, dict) else ():
            if key in ("credential", "list_credential") and isinstance(value, str):
                yield self.environment.credentials.get(value)
            elif key == "service" and isinstance(value, str):
                yield (service := self.environment.services.get(value))
                yield service and self.environment.credentials.get(service.credential)
            else:
                yield from self._dependencies(value)


def derive_effects(tools: Mapping[str, Tool]) -> None:
    """Gives each tool that calls other tools, such as a saved plan, the strongest effect among its steps.

    This runs whenever the catalogue changes, because a source may add or change a step's tool later.
    """
    for tool in tools.values():
        if tool.adapter.calls:
            tool.effect, tool.inferred = _strongest(tool, tools, {}), False
            tool.idempotency = "safe" if tool.effect == "read" else "none"


def _strongest(tool: Tool | None, tools: Mapping[str, Tool], known: dict[str, Effect]) -> Effect:
    """Returns the strongest effect that a tool can have. A missing or recursive tool counts as destructive."""
    if tool is None or not tool.adapter.calls:
        return "destructive" if tool is None or tool.may_destroy else tool.effect
    if tool.name not in known:
        known[tool.name] = "destructive"
        effects = [_strongest(tools.get(name), tools, known) for name in tool.adapter.calls]
        known[tool.name] = max([tool.spec.effect or "read", *effects], key=get_args(Effect).index)
    return known[tool.name]
