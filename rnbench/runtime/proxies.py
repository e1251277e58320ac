"""Keeps the traffic between Ray's processes on this machine away from the user's proxy.

Ray's processes send their metrics to a loopback port over gRPC, and gRPC follows the proxy variables even for loopback
addresses. The variables themselves are kept, because users' code may need the proxy for other hosts.
"""

from collections.abc import Mapping

_LOOPBACK_HOSTS = "localhost,127.0.0.1,::1"
# These variables force a connection through a proxy, whatever the lists of exempt hosts say.
_FORCING_VARIABLES = ("GRPC_ADDRESS_HTTP_PROXY", "GRPC_ADDRESS_HTTP_PROXY_ENABLED_ADDRESSES")


def with_loopback_exempt(environment: Mapping[str, str]) -> dict[str, str]:
    """Return a copy of the environment in which loopback addresses bypass the proxy. Other hosts are not affected."""
    changed = dict(environment)
    if not any(name.lower().endswith("_proxy") for name in environment):
        # On Windows and macOS, setting `no_proxy` would make Python ignore the system's proxy settings.
        return changed
    # These hosts bypass the proxy already. They are separated by commas, and "*" stands for all.
    exempt_hosts = environment.get("no_proxy") or environment.get("NO_PROXY", "")
    # gRPC reads `no_grpc_proxy` instead of `no_proxy` if both are set, and it does not understand "*".
    changed["no_grpc_proxy"] = _with_loopback(environment.get("no_grpc_proxy", exempt_hosts))
    if exempt_hosts != "*":
        changed["no_proxy"] = _with_loopback(exempt_hosts)
        changed["NO_PROXY"] = changed["no_proxy"]
    return changed


def without_forced_proxy(environment: Mapping[str, str]) -> dict[str, str]:
    """Return a copy of the environment without the switches that route Ray's connections through a proxy."""
    changed = {name: value for name, value in environment.items() if name.upper() not in _FORCING_VARIABLES}
    changed["RAY_grpc_enable_http_proxy"] = "0"
    return changed


def _with_loopback(hosts: str) -> str:
    return f"{_LOOPBACK_HOSTS},{hosts}" if hosts else _LOOPBACK_HOSTS
