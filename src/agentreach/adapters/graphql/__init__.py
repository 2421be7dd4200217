"""The `graphql` adapter, which offers each query and mutation of a GraphQL API as a tool."""

from agentreach.adapters.graphql.adapter import GraphQlAdapter

__all__ = ["GraphQlAdapter"]
