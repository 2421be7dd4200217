"""Telling this machine's own addresses, which are never reached through a proxy."""

from ipaddress import IPv4Address, IPv6Address, ip_address

from pyreqwest.http import Url

Address = IPv4Address | IPv6Address


def parse_address(text: str) -> Address:
    address = ip_address(text)
    return getattr(address, "ipv4_mapped", None) or address


def address_of(url: str) -> Address | None:
    """None where the host is a name that only DNS can place."""
    host = (Url(url).host_str or "").strip("[]").rstrip(".")
    try:
        return parse_address("127.0.0.1" if host.rpartition(".")[2] == "localhost" else host)
    except ValueError:
        return None


def is_own(address: Address) -> bool:
    return address.is_loopback or address.is_unspecified


def is_loopback(url: str) -> bool:
    address = address_of(url)
    return address is not None and is_own(address)
