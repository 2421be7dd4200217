"""The store: one SQLite or PostgreSQL database, optional Redis, and the tables that are built on them.

`store.Store` opens everything. `database.Database` is the interface that `sqlite` and `postgres` implement, and
`migrations` has the schema. Most other modules hold the SQL for one feature. The journal's SQL is in
`agentreach.idempotency`, and the SQL for paused plans is in `agentreach.plans`.
"""
