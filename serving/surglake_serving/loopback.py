"""Whether an address is of this machine alone."""

from contextlib import suppress
from ipaddress import IPv6Address, ip_address


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        address = ip_address(host or "")
        return ((isinstance(address, IPv6Address) and address.ipv4_mapped) or address).is_loopback
    return host == "localhost"
