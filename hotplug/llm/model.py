"""The configured model, with the SDK's retries off and its errors reduced to codes."""

import asyncio
import os
from collections.abc import Callable, Sequence
from typing import Any

import httpx2
from pydantic_ai import exceptions
from pydantic_ai.messages import ModelMessage, ModelResponse, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class
from pydantic_ai.settings import ModelSettings

from hotplug import tls
from hotplug.config import ModelConfig
from hotplug.errors import SetupError
from hotplug.surface.exposure import Mode

# By default pydantic-ai edits the system prompt when a message first looks like one of its own tags.
_SETTINGS = ModelSettings(cache=True, framing_announcement="never")

_OWN_CLIENT = ("anthropic", "openai", "openai-chat", "openai-responses")
"""These get an HTTP client whose timeout is `model.timeout`, rather than the SDK's ten minutes."""

_FAILURES: list[tuple[type[Exception], str, str, bool]] = [
    (exceptions.ModelAuthenticationError, "model_auth", "The model provider rejected the API key", False),
    (exceptions.ModelContextWindowExceededError, "context_full", "The conversation does not fit the model", False),
    (exceptions.ModelNotFoundError, "model_not_found", "The provider has no such model; check model.name", False),
    (exceptions.ModelQuotaExceededError, "model_quota", "The model provider's quota is used up", False),
    (exceptions.ModelRequestRejectedError, "model_rejected", "The model provider rejected the request", False),
    (exceptions.ModelRateLimitError, "model_rate_limited", "The model provider is limiting requests", True),
    (exceptions.ContentFilterError, "model_refused", "The model provider's content filter stopped the reply", False),
    (exceptions.UserError, "model_unsupported", "The model does not support this request", False),
    (TimeoutError, "model_timeout", "The model did not finish within model.timeout", False),
    (Exception, "model_unavailable", "The model provider did not answer", True),
]


class ModelFailure(Exception):
    """Carries none of the provider's text, which can quote the key or the conversation."""

    def __init__(self, error: Exception) -> None:
        _, self.code, message, self.transient = next(row for row in _FAILURES if isinstance(error, row[0]))
        status = self.status = getattr(error, "status_code", None)
        if status and 400 <= status < 500 and status not in (408, 409, 429):
            self.transient = False
        self.retry_after: float | None = getattr(error, "retry_after", None)
        super().__init__(f"{message} ({f'HTTP {status}' if status else type(error).__name__}).")


class LanguageModel:
    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        try:
            inferred = infer_model(config.name, self._provider)
        except (exceptions.UserError, ValueError, TypeError, ImportError) as error:
            raise SetupError("invalid_model", f"model.name {config.name!r}: {_first_sentence(error)}") from None
        build: Callable[..., Model] = type(inferred)
        self._model = build(inferred.model_name, provider=inferred.provider, settings=_SETTINGS)
        if inferred.provider and hasattr(inferred.provider.client, "max_retries"):
            inferred.provider.client.max_retries = 0
        if inferred.provider and config.name.startswith("openai-chat:"):
            _send_messages_as_they_are(inferred.provider.client.chat.completions)

    @property
    def mode(self) -> Mode:
        # A compatible server borrows a provider's profile, and rarely its additions.
        wanted = self._config.exposure
        if wanted == "auto":
            wanted = "dispatch" if self._config.base_url else "native"
        return "dispatch" if wanted == "native" and self._model.tool_addition_mode is None else wanted

    async def request(
        self, messages: Sequence[ModelMessage], parameters: ModelRequestParameters, on_text: Callable[[str], None]
    ) -> ModelResponse:
        """`on_text` gets pieces that add up to `text_of` the response. Raises `ModelFailure`."""
        try:
            prepared = self._model.prepare_messages(list(messages), parameters)
            # pydantic_ai.direct would walk the messages again, and put them in spans if the host traces its agents.
            async with (
                asyncio.timeout(self._config.timeout),
                self._model.request_stream(prepared, None, parameters) as stream,
            ):
                async for event in stream:
                    match event:
                        case PartStartEvent(part=TextPart(content=text)):
                            on_text(text)
                        case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                            on_text(text)
                return stream.get()
        except Exception as error:
            raise ModelFailure(error) from None

    async def aclose(self) -> None:
        if self._model.provider and hasattr(self._model.provider.client, "close"):
            await self._model.provider.client.close()

    def _provider(self, name: str) -> Provider[Any]:
        options: dict[str, Any] = {"base_url": self._config.base_url} if self._config.base_url else {}
        if name == "anthropic" and options and "ANTHROPIC_API_KEY" not in os.environ:
            options["api_key"] = "not-set"
        if name in _OWN_CLIENT:
            limits, timeout = (
                httpx2.Limits(max_keepalive_connections=100),
                httpx2.Timeout(self._config.timeout, connect=10),
            )
            options["http_client"] = httpx2.AsyncClient(verify=tls.context(), limits=limits, timeout=timeout)
        return infer_provider_class(name)(**options) if options else infer_provider(name)


def _send_messages_as_they_are(completions: Any) -> None:
    """The SDK walks every message against its type hints to no effect, which is half the cost of a long request."""
    create = completions.create

    def create_plainly(*, messages: list[Any], extra_body: Any = None, **options: Any) -> Any:
        return create(messages=[], extra_body={"messages": messages, **(extra_body or {})}, **options)

    completions.create = create_plainly


def _first_sentence(error: Exception) -> str:
    return str(error).partition(" or pass it via")[0].splitlines()[0]
