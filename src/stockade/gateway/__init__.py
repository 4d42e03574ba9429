"""The only way from a sandbox to the network: a DNS stub, a proxy, and the far end of `connect`.

Runs outside the sandbox, on daemon threads. A command waits while this package loads, so the modules
that need h11 or dnslib are imported where they are first used.
"""

from stockade.gateway.service import Gateway

__all__ = ["Gateway"]
