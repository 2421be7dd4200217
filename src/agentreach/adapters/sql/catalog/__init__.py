"""Reads what a database says of itself: its tables, their definitions, and the rights of the connected role."""

from agentreach.adapters.sql.catalog import mysql, postgres, sqlite
from agentreach.adapters.sql.catalog.tables import Catalog, Fetch, describe_table, list_tables
from agentreach.adapters.sql.query import Dialect

CATALOGS: dict[Dialect, Catalog] = {"sqlite": sqlite.CATALOG, "postgres": postgres.CATALOG, "mysql": mysql.CATALOG}

__all__ = ["CATALOGS", "Catalog", "Fetch", "describe_table", "list_tables"]
