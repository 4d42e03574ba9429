"""The sandbox's own network: loopback, and the sockets on it that the gateway will serve."""

from __future__ import annotations

import _socket
import fcntl
from _struct import pack

NAMESERVER = "127.0.0.53"
STAND_IN_ADDRESS = "198.18.0.1"
RESOLV_CONF = f"nameserver {NAMESERVER}\n".encode()

_SIOCSIFFLAGS, _SIOCSIFADDR = 0x8914, 0x8916
_IFF_UP = 1
_BACKLOG = 4096


def source_address(command: int) -> str:
    """A command reaches the gateway from an address of its own, which says whose refusal it is."""
    return f"127.{64 + (command >> 16 & 63)}.{command >> 8 & 255}.{command & 255}"


def command_at(source: str) -> int:
    """The inverse of `source_address`; 0 for any other address."""
    first, second, third, fourth = ([*source.rpartition(":")[2].split("."), "", "", ""])[:4]
    if first != "127" or not 64 <= int(second) < 128:
        return 0
    return (int(second) - 64) << 16 | int(third) << 8 | int(fourth)


def hosts_file() -> bytes:
    """Only this machine's names: the gateway must see any other as a name, to match it against rules."""
    return f"127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.0.1 {_socket.gethostname()}\n".encode()


class Loopback:
    def __init__(self) -> None:
        self.dns = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
        fcntl.ioctl(self.dns.fileno(), _SIOCSIFFLAGS, pack("16sh22x", b"lo", _IFF_UP))
        # With no address but 127.0.0.1, getaddrinfo(AI_ADDRCONFIG) would find no names at all.
        alias = pack("16sH2x4s16x", b"lo:1", _socket.AF_INET, _socket.inet_aton(STAND_IN_ADDRESS))
        fcntl.ioctl(self.dns.fileno(), _SIOCSIFADDR, alias)
        self.dns.bind((NAMESERVER, 53))
        self.proxy = _socket.socket()
        self.proxy.bind(("127.0.0.1", 0))
        self.proxy.listen(_BACKLOG)
        self.proxy_port: int = self.proxy.getsockname()[1]
        try:
            self.direct = _socket.socket(_socket.AF_INET6)
            self.direct.setsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY, 0)
        except OSError:
            self.direct = _socket.socket()
        self.direct.bind(("", 0))
        self.direct.listen(_BACKLOG)

    def detach(self) -> list[int]:
        return [self.proxy.detach(), self.direct.detach(), self.dns.detach()]
