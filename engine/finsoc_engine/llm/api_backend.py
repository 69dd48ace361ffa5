"""Send requests to one model on one server through its SDK. The SDK's own retries are off."""

import asyncio
import json
import re
from dataclasses import replace
from importlib import import_module
from typing import Any

from finsoc_engine.llm.call_types import NOT_BILLED, CallRequest, Completion, ReportedUsage
from finsoc_engine.llm.endpoint import Endpoint
from finsoc_engine.llm.parsing import REFUSED
from finsoc_engine.llm.provider_errors import ErrorKind, ProviderError, kind_of, retry_after
from finsoc_engine.llm.provider_urls import PROVIDERS
from finsoc_engine.llm.providers import PROTOCOLS
from finsoc_engine.llm.providers.common import Dialect, error_in
from finsoc_engine.llm.seat_options import ModelOptions

MAX_ERROR_CHARACTERS = 10_000  # that are searched for its kind
CONNECT_SECONDS = 10
NO_KEY = "no-key"  # given nothing, the SDKs would take the environment's key
MIN_SECRET_LENGTH = 8  # below this a key is a placeholder, and hiding it would garble replies


_PLAIN_HEADERS = {"host", "accept", "accept-encoding", "content-length", "content-type"}
_ABOUT_SCHEMA = re.compile(r"response_format|output_config|schema|structured|grammar|json.mode", re.IGNORECASE)
_NO_HOST = re.compile("no endpoints found", re.IGNORECASE)  # OpenRouter's, which does not say for which parameter
_ABOUT_LOGPROBS = re.compile("log.?prob|no endpoints found that can handle", re.IGNORECASE)
_SETTING_WORDS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": r"\bseed\b",
    "thinking_tokens": r"thinking|budget_tokens|reasoning\.max_tokens",
    "reasoning_effort": "effort|thinking",
}


class ApiBackend:
    def __init__(self, endpoint: Endpoint) -> None:
        self.schema_rejection = ""  # the server's words, once it has answered without the schema
        self._endpoint, self._key = endpoint, endpoint.key()
        self._protocol = PROTOCOLS[endpoint.protocol]
        # OpenAI's reasoning models refuse the older key, and some compatible servers ignore the newer.
        at_openai = endpoint.url == PROVIDERS["openai"].url
        self._dialect = Dialect(True, "max_completion_tokens" if at_openai else "max_tokens", endpoint.openrouter)
        self._length_key_changed = False
        self._gives_logprobs = False
        self._schema_error = ""
        self._sdk: Any = None
        self._clients: list[Any] = []
        self._idle: list[Any] = []
        self._tls: Any = None

    async def complete(self, request: CallRequest, options: ModelOptions, max_tokens: int) -> Completion:
        """Send one request and return its reply, with any key hidden. Raises ProviderError if no reply comes."""
        import httpx2

        by_logprobs = request.phase.answer == "logprobs"
        structured = options.structured and not by_logprobs
        dialect = self._dialect if structured else replace(self._dialect, structured=False)
        client = self._idle.pop() if self._idle else self._connect()
        body = self._protocol.request_body(request, options, dialect, max_tokens)
        try:
            async with asyncio.timeout(options.timeout):
                response = await client.post(self._protocol.PATH, body=body, cast_to=httpx2.Response)
        except TimeoutError:
            raise ProviderError(ErrorKind.TIMEOUT, f"no reply in {options.timeout:g} s") from None
        except self._sdk.APIStatusError as error:
            response = error.response
        except (self._sdk.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            never_sent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
            raise ProviderError(
                ErrorKind.UNREACHABLE if never_sent else ErrorKind.DROPPED, self._brief(str(cause))
            ) from None
        finally:
            self._idle.append(client)
        try:
            completion = self._read(response)
        except ProviderError as error:
            if by_logprobs and not self._gives_logprobs and _ABOUT_LOGPROBS.search(error.detail):
                raise ProviderError(ErrorKind.NO_LOGPROBS, error.detail, bill=error.bill) from None
            raise self._adapted(error, dialect, options) from None
        self._gives_logprobs |= completion.logprobs is not None
        if by_logprobs and not self._gives_logprobs and completion.stop not in REFUSED:
            raise ProviderError(ErrorKind.NO_LOGPROBS, "the reply came without them", bill=completion.bill)
        if structured and not dialect.structured:
            self.schema_rejection = self._schema_error
        return completion

    def _read(self, response: Any) -> Completion:
        try:
            body = json.loads(response.content)
        except (ValueError, RecursionError):
            body = None
        error = error_in(body)
        if not response.is_success:
            raise self._provider_error(response.status_code, error.message if error else response.text, response)
        if error:
            # The upstream may have begun to write, unless it turned the request down.
            bill = self._protocol.parse_bill(body if isinstance(body, dict) else {}, False)
            turned_down = error.status < 500 and not (bill.usage.input or bill.cost or "choices" in response.text)
            raise self._provider_error(error.status, error.message, response, NOT_BILLED if turned_down else bill)
        try:
            completion = self._protocol.parse_completion(body)
        except (LookupError, TypeError, AttributeError):
            bill = self._protocol.parse_bill(body if isinstance(body, dict) else {}, False)
            raise ProviderError(ErrorKind.GARBLED, self._brief(response.text), bill=bill) from None
        return Completion(
            raw=self._hidden(completion.raw).encode(errors="replace").decode(),
            stop=completion.stop and self._brief(completion.stop),
            bill=completion.bill,
            refusal_category=completion.refusal_category and self._brief(completion.refusal_category),
            served_model=completion.served_model and self._brief(completion.served_model),
            served_host=completion.served_host and self._brief(completion.served_host),
            logprobs=completion.logprobs and self._hidden(completion.logprobs),
        )

    def _provider_error(
        self, status: int, message: str, response: Any, bill: ReportedUsage | None = None
    ) -> ProviderError:
        wait = retry_after(response.headers)
        kind = kind_of(status, response.text[:MAX_ERROR_CHARACTERS], wait)
        # A refusal of a key often quotes a part of it.
        detail = f"HTTP {status} {'' if status == 401 else self._brief(message)}".strip()
        return ProviderError(kind, detail, wait, bill)

    def _adapted(self, error: ProviderError, sent: Dialect, options: ModelOptions) -> ProviderError:
        """Return a more exact error if a setting or the request's form was rejected, and change the form."""
        rejected = error.kind == ErrorKind.REJECTED
        settings = [name for name in _SETTING_WORDS if getattr(options, name) is not None]
        named = [name for name in settings if rejected and re.search(_SETTING_WORDS[name], error.detail, re.IGNORECASE)]
        no_host = rejected and _NO_HOST.search(error.detail)
        about_schema = error.kind in (ErrorKind.REJECTED, ErrorKind.SERVER, ErrorKind.MODEL) and _ABOUT_SCHEMA.search(
            error.detail
        )
        if named or (no_host and settings and not sent.structured):
            return ProviderError(ErrorKind.SETTING, error.detail, bill=error.bill, setting=(named or settings)[0])
        if sent.structured and (about_schema or no_host):
            self._dialect, self._schema_error = replace(self._dialect, structured=False), error.detail
        elif rejected and "max_completion_tokens" in error.detail and not self._length_key_changed:
            other = "max_tokens" if sent.length_key != "max_tokens" else "max_completion_tokens"
            self._dialect, self._length_key_changed = replace(self._dialect, length_key=other), True
        elif not rejected or sent.length_key == self._dialect.length_key:
            return error
        return ProviderError(ErrorKind.FORM, error.detail, bill=error.bill)

    def _hidden(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key and len(self._key) >= MIN_SECRET_LENGTH else text

    def _brief(self, text: str) -> str:
        hidden = re.sub(r"\bsk-[\w*.-]{4,}", "[key]", self._hidden(text)[:2000])
        return " ".join(hidden.split())[:300].encode(errors="replace").decode()

    def _connect(self) -> Any:
        """Make an SDK client. Each call in flight has its own, since a shared pool scans all its connections often."""
        import httpx2

        self._sdk = import_module(self._endpoint.protocol)
        self._tls = self._tls or httpx2.create_ssl_context()
        http = self._sdk.DefaultAsyncHttpxClient(
            verify=self._tls,
            follow_redirects=False,
            trust_env=not self._endpoint.local,
            event_hooks={"request": [] if self._endpoint.official else [self._strip]},
        )
        client = getattr(self._sdk, self._protocol.SDK_CLIENT)(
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
