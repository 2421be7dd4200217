"""The `sql` adapter, which runs prepared statements, or a model's own queries, on SQLite, PostgreSQL and MySQL."""

from agentreach.adapters.sql.adapter import SqlAdapter

__all__ = ["SqlAdapter"]
