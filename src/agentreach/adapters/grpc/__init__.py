"""The `grpc` source, which reads a service from reflection or from .proto files, and needs no generated code."""

from agentreach.adapters.grpc.adapter import GrpcAdapter

__all__ = ["GrpcAdapter"]
