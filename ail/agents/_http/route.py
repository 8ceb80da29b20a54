"""The way to a server: which proxy the system names for it, and which certificates it trusts."""

import functools
import os
import ssl
import sys
from importlib.util import find_spec
from typing import NamedTuple

import httpcore2

from ail._data.errors import ConfigError
from ail._data.secrets import redact

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_trusted = functools.cache(httpcore2.default_ssl_context)  # loading takes longer than a call


class Route(NamedTuple):
    proxy: str | None
    tls: ssl.SSLContext | None


def route_to(url: str) -> Route:
    return Route(_proxy_for(url), _trusted() if url.startswith("https:") else None)


def _proxy_for(address: str) -> str | None:
    """What httpx2, and so an official client, would choose, less the system's own exceptions."""
    if sys.platform == "linux" and not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    import urllib.request

    import httpx2
    from httpx2._utils import URLPattern, get_environment_proxies  # it has no public way

    url = httpx2.URL(address)
    rules = {URLPattern(pattern): proxy for pattern, proxy in get_environment_proxies().items()}
    proxy = next((rules[pattern] for pattern in sorted(rules) if pattern.matches(url)), None)
    if proxy is None or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    if url.host in _LOOPBACK and not urllib.request.getproxies_environment():
        return None  # a system's list of exceptions takes these for granted
    try:
        scheme = httpx2.Proxy(proxy).url.scheme
    except (ValueError, httpx2.InvalidURL):
        raise ConfigError(
            redact(f"The proxy {proxy!r} is not an http://, https:// or socks5:// address.")
        ) from None
    if scheme.startswith("socks") and not find_spec("socksio"):
        raise ConfigError(redact(f"The proxy {proxy!r} needs a package: pip install socksio"))
    return proxy
