"""Requests to one service: the key, retries, paging, and problem documents as exceptions."""

import json
import os
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any
from uuid import uuid4

import httpx

from slopewise import __version__, errors
from slopewise.client.results import Json

BRIEFLY = (0.2, 0.5, 1.0)
"""The pauses between tries, in seconds."""
THROUGH_A_RESTART = BRIEFLY + (2.0,) * 30

_CONNECT_SECONDS = 5
_DROPPED = (httpx.NetworkError, httpx.ConnectTimeout, httpx.RemoteProtocolError)
_PASSING_STATUSES = {502, 503, 504}
_ERRORS = {
    404: errors.NotFoundError,
    409: errors.ConflictError,
    413: errors.TooLargeError,
    422: errors.InvalidInputError,
    429: errors.BusyError,
}


class Connection:
    def __init__(self, url: str, api_key: str | None, timeout: float | None) -> None:
        address = _address(url)
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._is_local = address.host in ("127.0.0.1", "::1", "localhost")
        headers = {b"User-Agent": f"slopewise/{__version__}".encode()}
        if api_key:
            # A password in the address is a proxy's, and takes up the usual header.
            name, scheme = (b"X-API-Key", "") if address.userinfo else (b"Authorization", "Bearer ")
            headers[name] = f"{scheme}{api_key.strip()}".encode()
        self._http = httpx.Client(
            base_url=f"{str(address).rstrip('/')}/v1",
            headers=headers,
            timeout=httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
            # Data meant for this machine must not go out through HTTP_PROXY.
            transport=_transport(address, None if self._is_local else _proxy_for(address)),
        )

    def close(self) -> None:
        self._http.close()

    @property
    def is_closed(self) -> bool:
        return self._http.is_closed

    def json(self, method: str, path: str, **request: Any) -> Json:
        with self.open(method, path, **request) as response:
            body = response.read()
        try:
            document: Json = json.loads(body or b"{}")
        except ValueError:
            raise errors.UnavailableError(*self._unexpected(response)) from None
        return document

    def create(self, path: str, **request: Any) -> Json:
        """A POST that takes effect once, however often it has to be sent."""
        headers = request.pop("headers", {}) | {"Idempotency-Key": str(uuid4())}
        return self.json("POST", path, headers=headers, **request)

    def items(self, path: str, **params: object) -> Iterator[Json]:
        """Every item of a list, fetched a page at a time."""
        while True:
            page = self.json("GET", path, params=params)
            yield from page["items"]
            if page["next_cursor"] is None:
                return
            params["cursor"] = page["next_cursor"]

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        *,
        params: Json | None = None,
        pauses: Sequence[float] = BRIEFLY,
        **request: Any,
    ) -> Iterator[httpx.Response]:
        """A successful response, with its body still to be read."""
        given = {name: value for name, value in (params or {}).items() if value is not None}
        built = self._http.build_request(method, path, params=given, **request)
        try:
            with closing(self._send(built, pauses)) as response:
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except httpx.TransportError as error:
            raise self._unreachable(error) from error

    def _send(self, request: httpx.Request, pauses: Sequence[float]) -> httpx.Response:
        for pause in pauses:
            try:
                response = self._http.send(request, stream=True)
            except _DROPPED as error:
                if _is_untrusted(error):
                    raise
            else:
                if response.status_code not in _PASSING_STATUSES:
                    return response
                response.close()
            time.sleep(pause)
        return self._http.send(request, stream=True)

    def _refusal(self, response: httpx.Response) -> errors.SlopewiseError:
        status = response.status_code
        kind = errors.UnavailableError if status >= 500 else errors.SlopewiseError
        try:
            problem = json.loads(response.read())
            code, detail = problem["code"], problem["detail"]
        except (ValueError, KeyError, TypeError):
            return errors.UnavailableError(*self._unexpected(response))
        if status == 401:
            detail = f"{self.url} needs a valid key. Set SLOPEWISE_API_KEY to it."
        return _ERRORS.get(status, kind)(code, detail)

    def _unexpected(self, response: httpx.Response) -> tuple[str, str]:
        return "unexpected_response", (
            f"{self.url} answered {response.status_code} {response.reason_phrase}, but not as "
            "Slopewise does. Check the address, and any proxy in front of it."
        )

    def _unreachable(self, error: httpx.TransportError) -> errors.UnavailableError:
        if _is_untrusted(error):
            detail = (
                f"The certificate of {self.url} is not trusted ({error}). If a private authority "
                "signed it, set SSL_CERT_FILE to that authority's certificate."
            )
        elif isinstance(error, httpx.ProxyError):
            detail = f"The proxy refused to reach {self.url} ({error}). Check HTTPS_PROXY."
        elif isinstance(error, httpx.ConnectTimeout):
            detail = f"Connecting to {self.url} timed out. Check the address, and any firewall."
        elif "SSL" in str(error):
            detail = f"{self.url} does not speak TLS as expected ({error}). Is it http://?"
        elif not isinstance(error, httpx.ConnectError):
            detail = f"{self.url} stopped answering ({type(error).__name__}). Check its log."
        elif self._is_local:
            detail = (
                f"Nothing answers at {self.url}. Start the service with `slopewise serve`, "
                "or set SLOPEWISE_URL to where it runs."
            )
        else:
            detail = f"Cannot connect to {self.url} ({error}). Check the address."
        return errors.UnavailableError("unreachable", detail)


def _is_untrusted(error: httpx.TransportError) -> bool:
    return "CERTIFICATE_VERIFY_FAILED" in str(error)


def _proxy_for(address: httpx.URL) -> str | None:
    """Only the variable that applies. httpx would fail on any that names a kind it lacks."""
    if urllib.request.proxy_bypass(address.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


def _transport(address: httpx.URL, proxy: str | None) -> httpx.HTTPTransport:
    try:
        # It trusts SSL_CERT_FILE or SSL_CERT_DIR, or else both certifi and the system.
        trusted = httpx.create_ssl_context()
        if not {"SSL_CERT_FILE", "SSL_CERT_DIR"} & os.environ.keys() and address.scheme == "https":
            trusted.load_default_certs()
    except OSError as error:
        detail = f"SSL_CERT_FILE does not name a readable certificate ({error})."
        raise errors.InvalidInputError("invalid_setting", detail) from None
    try:
        return httpx.HTTPTransport(verify=trusted, proxy=proxy)
    except (ImportError, ValueError):
        raise errors.InvalidInputError(
            "unsupported_proxy",
            f"A proxy variable such as ALL_PROXY names a {str(proxy).partition(':')[0]} proxy. "
            f"For SOCKS 5, install `httpx[socks]`; or add {address.host} to NO_PROXY.",
        ) from None


def _address(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url if "://" in url else f"http://{url}")
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        detail = f"{url!r} is not the address of a service, such as http://127.0.0.1:8000."
        raise errors.InvalidInputError("invalid_url", detail)
    return address
