"""One model on one server, reached through its SDK. Retries belong to the switchboard, so the SDK makes none."""

import asyncio
import json
import re
from dataclasses import replace
from importlib import import_module
from typing import Any

from finsoc_engine.models import protocols
from finsoc_engine.models.calls import Completion, Question
from finsoc_engine.models.faults import FaultError, Kind, kind_of, retry_after
from finsoc_engine.models.options import FIRST_MAX_TOKENS, ModelOptions
from finsoc_engine.models.providers import PROVIDERS
from finsoc_engine.models.replies import TRUNCATED
from finsoc_engine.models.terms import Endpoint

LAST_MAX_TOKENS = 16_384
CONNECT_SECONDS = 10
NO_KEY = "no-key"  # given nothing, the SDKs would take the environment's key
SHORTEST_SECRET = 8  # below this a key is a placeholder, and hiding it would garble replies

_PROTOCOLS = {
    "openai": ("AsyncOpenAI", "/chat/completions", protocols.openai_request, protocols.openai_completion),
    "anthropic": ("AsyncAnthropic", "/v1/messages", protocols.anthropic_request, protocols.anthropic_completion),
}
_PLAIN_HEADERS = {"host", "accept", "accept-encoding", "content-length", "content-type"}
_ABOUT_SCHEMA = re.compile(r"response_format|output_config|schema|structured|grammar", re.IGNORECASE)


class Server:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._key = endpoint, endpoint.key()
        self._client_name, self._path, self._request, self._completion = _PROTOCOLS[endpoint.protocol]
        # OpenAI's reasoning models refuse the older key, and some compatible servers ignore the newer.
        at_openai = endpoint.url == PROVIDERS["openai"].url
        self._dialect = protocols.Dialect(True, "max_completion_tokens" if at_openai else "max_tokens")
        self._length_key_changed = False
        self._max_tokens = FIRST_MAX_TOKENS
        self._sdk: Any = None
        self._clients: list[Any] = []
        self._idle: list[Any] = []
        self._tls: Any = None

    def max_tokens(self, options: ModelOptions) -> int:
        return options.reply_limit(self._max_tokens)

    async def complete(self, question: Question, options: ModelOptions, max_tokens: int) -> Completion:
        """One request. Raises FaultError where no reply comes."""
        import httpx2

        dialect = self._dialect if options.structured else replace(self._dialect, structured=False)
        client = self._idle.pop() if self._idle else self._connect()
        body = self._request(question, options, dialect, max_tokens)
        try:
            async with asyncio.timeout(options.timeout):
                response = await client.post(self._path, body=body, cast_to=httpx2.Response)
        except TimeoutError:
            raise FaultError(Kind.TIMEOUT, f"no reply in {options.timeout:g} s") from None
        except self._sdk.APIStatusError as error:
            raise self._adapted(self._fault(error.status_code, error.response), dialect) from None
        except (self._sdk.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            never_sent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
            raise FaultError(Kind.UNREACHABLE if never_sent else Kind.DROPPED, self._brief(str(cause))) from None
        finally:
            self._idle.append(client)
        completion = self._read(response)
        thought = "<think" in completion.raw or (completion.usage and completion.usage.reasoning)
        if completion.stop in TRUNCATED and thought and max_tokens >= self._max_tokens:
            self._max_tokens = min(self._max_tokens * 4, LAST_MAX_TOKENS)
        return completion

    def _read(self, response: Any) -> Completion:
        body = None
        try:
            body = json.loads(response.content)
            completion = self._completion(body)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            # Routers pass on their upstream's error under status 200.
            error = body.get("error") if isinstance(body, dict) else None
            if isinstance(error, dict) and isinstance(error.get("code"), int) and error["code"] >= 400:
                raise self._fault(error["code"], response) from None
            raise FaultError(Kind.GARBLED, self._brief(response.text)) from None
        raw = self._hidden(completion.raw).encode(errors="replace").decode()
        return Completion(raw, completion.stop and self._brief(completion.stop), completion.usage)

    def _fault(self, status: int, response: Any) -> FaultError:
        kind = kind_of(status, response.text)
        try:
            said = str(response.json()["error"]["message"])
        except (ValueError, LookupError, TypeError, RecursionError):
            said = response.text
        # A refusal of a key often quotes a part of it.
        detail = f"HTTP {status} {'' if status == 401 else self._brief(said)}".strip()
        return FaultError(kind, detail, retry_after(response.headers))

    def _adapted(self, fault: FaultError, sent: protocols.Dialect) -> FaultError:
        """Where the server rejects the form of a request, change the form, and let the call be tried again."""
        about_schema = sent.structured and _ABOUT_SCHEMA.search(fault.detail)
        if fault.kind != Kind.REJECTED and not (about_schema and fault.kind in (Kind.SERVER, Kind.MODEL)):
            return fault
        if "max_completion_tokens" in fault.detail and not self._length_key_changed:
            other = "max_tokens" if sent.length_key != "max_tokens" else "max_completion_tokens"
            self._dialect, self._length_key_changed = replace(self._dialect, length_key=other), True
        elif sent.length_key == self._dialect.length_key:
            if not sent.structured:
                return fault
            self._dialect = replace(self._dialect, structured=False)
        return FaultError(Kind.FORM, fault.detail, 0)

    def _hidden(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key and len(self._key) >= SHORTEST_SECRET else text

    def _brief(self, text: str) -> str:
        hidden = re.sub(r"\bsk-[\w*.-]{4,}", "[key]", self._hidden(text)[:2000])
        return " ".join(hidden.split())[:300].encode(errors="replace").decode()

    def _connect(self) -> Any:
        """A client for each call in flight: one shared pool searches all its connections at every event."""
        import httpx2

        self._sdk = import_module(self._endpoint.protocol)
        self._tls = self._tls or httpx2.create_ssl_context()
        http = self._sdk.DefaultAsyncHttpxClient(
            verify=self._tls,
            follow_redirects=False,
            trust_env=not self._endpoint.local,
            event_hooks={"request": [] if self._endpoint.official else [self._strip]},
        )
        client = getattr(self._sdk, self._client_name)(
            api_key=self._key or NO_KEY,
            base_url=self._endpoint.url,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            http_client=http,
        )
        self._clients.append(client)
        return client

    async def _strip(self, request: Any) -> None:
        """The SDKs add headers from the environment, keys among them, which are meant for the provider alone."""
        headers = {name: value for name, value in request.headers.items() if name in _PLAIN_HEADERS}
        headers["user-agent"] = "finsoc"
        if self._endpoint.protocol == "anthropic":
            headers |= {"x-api-key": self._key or NO_KEY, "anthropic-version": request.headers["anthropic-version"]}
        else:
            headers["authorization"] = f"Bearer {self._key or NO_KEY}"
        request.headers = type(request.headers)(headers)

    async def close(self) -> None:
        for client in self._clients:
            await client.close()
