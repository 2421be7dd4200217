"""The `soap` source, which offers the operations of a WSDL."""

from agentreach.adapters.soap.adapter import SoapAdapter

__all__ = ["SoapAdapter"]
