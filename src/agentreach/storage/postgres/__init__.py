"""The store in PostgreSQL, which replicas on any number of machines may share."""

from agentreach.storage.postgres.database import PostgresDatabase

__all__ = ["PostgresDatabase"]
