"""Where a webhook may go. Whoever can add one must not gain a way into the server's network."""

import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import TYPE_CHECKING

from riskline.errors import InvalidError

if TYPE_CHECKING:
    import httpx

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Not the internet, though some releases of Python call them global. The last is Azure's host.
_SPECIAL = [
    ip_network(network)
    for network in ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "3fff::/20", "168.63.129.16")
]
_SETTING = "RISKLINE_WEBHOOK_ALLOWED_NETWORKS"


class UnresolvedError(InvalidError):
    """The name has no address, for now."""


def parse_url(text: str) -> "httpx.URL":
    import httpx

    rule = "url must be an address such as https://example.com/hooks"
    try:
        url = httpx.URL(text)
        url.host.encode("idna")  # What the resolver would refuse, such as an empty label.
    except (httpx.InvalidURL, UnicodeError) as error:
        raise InvalidError(f"{rule}.") from error
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise InvalidError(f"{rule}.")
    if url.userinfo:
        raise InvalidError(f"{rule}, without a user or password; the signature proves the sender.")
    return url


def checked_addresses(url: "httpx.URL", allowed: Sequence[Network]) -> list[str]:
    """Resolve the host once, and return its addresses only if every one may be reached."""
    try:
        found = socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise UnresolvedError("The url's host name cannot be resolved.") from error
    addresses = list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))
    for address in map(_destination, addresses):
        if any(address in network for network in allowed):
            continue
        if not _is_public(address):
            raise InvalidError(
                "The url leads to a private, loopback or reserved address. "
                f"The operator can allow its network in {_SETTING}."
            )
        if url.scheme != "https":
            raise InvalidError(f"The url must use https, unless its network is in {_SETTING}.")
    return [str(address) for address in addresses]


def _destination(address: Address) -> Address:
    """Some IPv6 addresses are only another way to write an IPv4 one."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def _is_public(address: Address) -> bool:
    if address.is_multicast or any(address in network for network in _SPECIAL):
        return False
    return address.is_global and (address.version == 4 or address in _UNICAST)
