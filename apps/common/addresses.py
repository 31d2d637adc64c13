"""Where a webhook may point. Private and loopback addresses are allowed: receivers often live there."""

import socket
from contextlib import suppress
from ipaddress import IPv6Address, ip_address

import httpx

from apps.common.inputs import short_text
from controlplane.core.parsing.errors import BadValue

# Cloud metadata services that are not link-local.
_METADATA = (ip_address("fd00:ec2::254"), ip_address("100.100.100.200"))


def check_address(text: str) -> None:
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    if address.is_link_local or address in _METADATA:
        raise BadValue(f"{address} is a link-local or cloud metadata address, to which nothing is sent.")


def resolve(url: httpx.URL, flags: int = 0) -> list[str]:
    """The host's addresses, if all of them are allowed."""
    found = [str(info[4][0]) for info in socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM, flags=flags)]
    for address in found:
        check_address(address)
    return list(dict.fromkeys(found))


def read_url(value: object) -> str:
    """A name is looked up only when something is sent, because what it stands for can change."""
    text = short_text(2000)(value).strip()
    try:
        url = httpx.URL(text)
        url.raw_host.decode().encode("idna")  # as a connection would: it refuses an empty or overlong label
        is_usable = url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 65536
    except (httpx.InvalidURL, ValueError):
        is_usable = False
    if not is_usable:
        raise BadValue("This is not a web address. Give one that begins with https:// or http://.")
    with suppress(socket.gaierror):
        resolve(url.copy_with(host=url.host.partition("%")[0]), socket.AI_NUMERICHOST)
    return text
