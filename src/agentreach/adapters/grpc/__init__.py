"""gRPC services, from reflection or .proto files, with no generated code."""

from agentreach.adapters.grpc.adapter import GrpcAdapter

__all__ = ["GrpcAdapter"]
