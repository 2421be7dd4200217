"""Copies of the audit in other engines."""

from agentreach.audit.exports.clickhouse import ClickHouse
from agentreach.audit.exports.elasticsearch import Elasticsearch
from agentreach.audit.exports.export import Export
from agentreach.config.observability import AuditSettings
from agentreach.storage.store import Store


def exports_of(settings: AuditSettings, store: Store) -> list[Export]:
    indexes = {"elasticsearch": settings.elasticsearch, "opensearch": settings.opensearch}
    tables = [ClickHouse(store, settings.clickhouse)] if settings.clickhouse else []
    return [*tables, *(Elasticsearch(store, kind, each) for kind, each in indexes.items() if each)]
