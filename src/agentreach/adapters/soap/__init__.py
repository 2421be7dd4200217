"""SOAP services, from a WSDL."""

from agentreach.adapters.soap.adapter import SoapAdapter

__all__ = ["SoapAdapter"]
