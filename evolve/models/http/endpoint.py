"""One server's address and key, and the classification of its failures as transient or permanent."""

import asyncio
import json
import random
import re
import zlib
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from evolve.errors import InputError
from evolve.limits import MAX_RESPONSE_BYTES
from evolve.models.http.credentials import Credentials
from evolve.models.http.routing import CHECKED
from evolve.models.http.usage import token_counts
from evolve.models.prices import billed
from evolve.models.settings import ModelSettings
from evolve.models.spending import SPENDING
from evolve.models.types import Reply

_LONGEST_PAUSE = 5.0
_LONGEST_RETRY_AFTER = 60.0
_LOOK_UPS, _LOOK_UP_SECONDS = 14, 4.0
# Only a few responses above this size are read at a time, so that hundreds in flight cannot fill the memory.
_LARGE_BYTES, _LARGE_AT_ONCE = 2**19, 4
# In an error that has no status of its own, these put the fault in the request.
_BAD_REQUEST = re.compile(
    r"invalid_request|BadRequest|content_filter|context[ _](?:length|size|window)", re.I
)


class TransientError(Exception):
    """A failure after which the same request may succeed."""

    retry_after = 0.0

    def pause(self, failures: int) -> float:
        """Return the seconds to wait before a retry, as an exponential backoff with jitter.

        It is short at first, since most failures are isolated.
        """
        backoff = min(_LONGEST_PAUSE, 0.02 * 1.3 ** min(failures, 25))
        return max(self.retry_after, backoff * random.uniform(0.5, 1.0))


class Busy(TransientError):
    """The server is overloaded (HTTP 429 or 503)."""


class NoResponse(TransientError):
    """No HTTP response came."""


class TimedOut(NoResponse):
    """The server did not respond within `timeout`."""


class Unreachable(NoResponse):
    """No connection to the server could be made."""


class RequestRejected(Exception):
    """The server understood the request and will not serve it."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"HTTP {status}: {message}" if message else f"HTTP {status}")
        self.status = status


class ReplyTooLarge(RequestRejected):
    """A response or its text is over the limit. As after a rejection, asking again would not help."""

    def __init__(self, size: str) -> None:
        super().__init__(200, f"a reply over the limit of {size}")


class Endpoint:
    """Makes authenticated requests to one address, and keeps its secrets out of error messages."""

    def __init__(self, url: str, settings: ModelSettings, session: aiohttp.ClientSession) -> None:
        parts = urlsplit(url)
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        self._origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._query = f"?{parts.query}" if parts.query else ""
        self._session = session
        self._timeout, self._price = settings.timeout, settings.price
        self._key_env = settings.api_key_env
        # The address without its secrets, for messages.
        self.name = self._origin + path
        self.root = path.removesuffix("/v1")
        # The paths at which the API may be, likeliest first.
        self.bases = (path,) if path.endswith("/v1") else (path + "/v1", path)
        self._credentials = Credentials(parts, settings)
        self._headers = {"Content-Type": "application/json", "Accept-Encoding": "gzip"}
        if self._credentials.header:
            self._headers["Authorization"] = self._credentials.header
        self._large = asyncio.Semaphore(_LARGE_AT_ONCE)

    async def request(self, path: str, body: bytes | None = None, *, timeout: float | None = None) -> Any:
        """Make one request and return its JSON. Raises TransientError or RequestRejected."""
        seconds = min(timeout or self._timeout, self._timeout)
        try:
            with SPENDING.get().request():
                response, text = await self._exchange(path, body, seconds)
        except aiohttp.ClientConnectorCertificateError as error:
            raise self._certificate_error(error.certificate_error) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            no_tls = "WRONG_VERSION_NUMBER" in str(error)
            cause = "it does not use TLS, so its address begins with http://" if no_tls else str(error)
            raise Unreachable(self._credentials.redact(cause)) from None
        except TimeoutError:
            raise TimedOut(f"no reply within {seconds:g} s") from None
        except aiohttp.InvalidURL:
            raise InputError(f"{self.name} is not a web address; correct `url`") from None
        except (aiohttp.ClientError, OSError, zlib.error) as error:
            raise NoResponse(f"a dropped connection ({type(error).__name__})") from None
        if response.status != 200:
            wait = response.headers.get("Retry-After", "")
            raise self._failure(response.status, _parse(text or "") or text or "", wait)
        if text is None:
            raise ReplyTooLarge(f"{MAX_RESPONSE_BYTES >> 20} MiB")
        if (content := _parse(self._credentials.hide(text))) is None:
            raise TransientError(
                f"a reply that is not JSON: {self._credentials.redact(text) or 'no content'}"
            )
        SPENDING.get().bill(self._price, billed(Reply("", None, *token_counts(content))))
        return content

    async def _exchange(
        self, path: str, body: bytes | None, seconds: float
    ) -> tuple[aiohttp.ClientResponse, str | None]:
        async with self._session.request(
            "GET" if body is None else "POST",
            self._origin + path + self._query,
            data=body,
            headers=self._headers | {"Cache-Control": "no-cache"} if CHECKED.get() else self._headers,
            timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=30),
            allow_redirects=False,
            auto_decompress=False,
        ) as response:
            return response, await self._read(response)

    async def look_up(self, path: str, body: bytes | None = None) -> dict[str, Any]:
        """Return the JSON object from an optional route that does not wait for the model, or an empty one."""
        # Some servers answer every unknown route with an error inside a 200, and others do so only when busy.
        for _ in range(_LOOK_UPS):
            response = await self.request(path, body, timeout=_LOOK_UP_SECONDS)
            if not (isinstance(response, dict) and response.get("error")):
                return response if isinstance(response, dict) else {}
        return {}

    async def chat(self, base: str, body: bytes) -> Any:
        """Make a chat request. An error that comes with HTTP 200 is raised like any other."""
        response = await self.request(f"{base}/chat/completions", body)
        choices = response.get("choices") if isinstance(response, dict) else None
        if not (choices and isinstance(choices, list) and isinstance(choices[0], dict)):
            raise self._failure(_inner_status(response), response)
        if failed := next((part for part in (response, choices[0]) if part.get("error")), None):
            raise self._failure(_inner_status(failed), failed)
        return response

    def key_error(self, rejection: RequestRejected) -> InputError:
        """Return the error for a missing or refused API key."""
        problem = "refused the key" if "Authorization" in self._headers else "wants a key"
        # Anything but a usual name may be the key itself, written in the wrong place.
        usual = re.fullmatch(r"[A-Z][A-Z0-9_]*|[a-z_]+", self._key_env)
        variable = self._key_env if usual else "whose name is in `api_key_env`"
        return InputError(
            f"{self.name} {problem} ({rejection}); put its key in the environment variable {variable}"
        )

    async def _read(self, response: aiohttp.ClientResponse) -> str | None:
        """Return a response's text, or None as soon as it is known to be over the limit."""
        if (response.content_length or 0) > MAX_RESPONSE_BYTES:
            return None
        content = await _read_past(response.content, _LARGE_BYTES)
        if len(content) > _LARGE_BYTES:
            async with self._large:
                content += await _read_past(response.content, MAX_RESPONSE_BYTES - len(content))
        if len(content) <= MAX_RESPONSE_BYTES and response.headers.get("Content-Encoding") in (
            "gzip",
            "deflate",
        ):
            # Some versions of aiohttp would decompress without a bound. Adding 32 accepts both headers.
            content = zlib.decompressobj(zlib.MAX_WBITS + 32).decompress(content, MAX_RESPONSE_BYTES + 1)
        return content.decode(errors="replace") if len(content) <= MAX_RESPONSE_BYTES else None

    def _failure(self, status: int, body: Any, retry_after: str = "") -> Exception:
        message = self._credentials.redact(_message(body))
        if status == 501 or (200 != status < 500 and status not in (408, 409, 425, 429)):
            return RequestRejected(status, message)
        if status == 200:
            message = f"a reply that is not a chat completion: {message}"
        error = (Busy if status in (429, 503) else TransientError)(f"HTTP {status}: {message}")
        if retry_after.replace(".", "", 1).isdecimal():
            error.retry_after = min(float(retry_after), _LONGEST_RETRY_AFTER)
        return error

    def _certificate_error(self, error: Exception) -> InputError:
        cause = str(getattr(error, "verify_message", error)).rstrip(".")
        if "mismatch" in cause:
            fix = "write in `url` the host name that the certificate was issued for"
        elif "expired" in cause or "not yet valid" in cause:
            fix = "renew the certificate, or correct this machine's clock"
        else:
            fix = (
                "if you trust this server, set the environment variable SSL_CERT_FILE to a PEM file "
                "that holds its certificate or that of its issuer"
            )
        return InputError(f"the TLS certificate of {self._origin} is not trusted ({cause}); {fix}")


async def _read_past(stream: aiohttp.StreamReader, size: int) -> bytes:
    """Read until the stream ends, or until there are more than `size` bytes."""
    content = bytearray()
    while len(content) <= size and (chunk := await stream.readany()):
        content += chunk
    return bytes(content)


def _parse(text: str) -> Any:
    """Return the value of a JSON text, or None if it has none."""
    try:
        # Unlike orjson, this reads NaN and half a surrogate pair, both of which servers send.
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _inner_status(body: Any) -> int:
    """Return the status that an error inside a 200 stands for, or 200 if it does not say."""
    error = body.get("error") or body if isinstance(body, dict) else body
    for key in ("code", "status", "status_code") if isinstance(error, dict) else ():
        if re.fullmatch(r"[45][0-9][0-9]", code := str(error.get(key))):
            return int(code)
    return 400 if _BAD_REQUEST.search(str(error)[:2000]) else 200


def _message(body: Any) -> str:
    """Return the message in an error response, whichever of the usual shapes it has."""
    for key in ("error", "message", "detail"):
        if isinstance(body, dict):
            body = body.get(key) or body
    return str(body)
