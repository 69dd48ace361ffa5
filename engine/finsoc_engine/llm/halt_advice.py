"""The errors that stop a run when a model keeps failing. Each says what the user should change."""

from finsoc_engine.llm.call_types import RunHaltedError, SuggestedSetting
from finsoc_engine.llm.deployment import Deployment
from finsoc_engine.llm.provider_errors import ErrorKind, ProviderError
from finsoc_engine.llm.reply_limit import GROWTH
from finsoc_engine.llm.reply_outcome import Failure, FailureKind
from finsoc_engine.llm.seat_options import LAST_MAX_TOKENS, ModelOptions

_ASK_OTHERWISE = "start a new run with params.answer set to choice or probability"


def failing_model_error(deployment: Deployment, options: ModelOptions, failure: Failure) -> RunHaltedError:
    """Return the error that stops a run whose calls to a model nearly all end in this failure."""
    said = f"Nearly all calls to {deployment.label} fail ({failure.cause.rstrip('.')})"
    cure = "Check the model's settings and the base URL against what the server accepts"
    change: SuggestedSetting | None = None
    if failure.reason == FailureKind.CUT_OFF:
        limit = options.reply_limit(LAST_MAX_TOKENS)
        cure = f"Its replies do not fit in {limit:,} tokens, reasoning included. Raise max_tokens, or lower the effort"
        change = SuggestedSetting("max_tokens", str(min(max(limit * GROWTH, LAST_MAX_TOKENS), 1_000_000)))
    elif failure.reason == FailureKind.REFUSED:
        cure = "A refusal repeats, so start a new run with another persona, template or model. If it has passed"
    elif failure.reason == FailureKind.TOO_LONG:
        cure = "Give the server a longer context, or start a new run with shorter prompts"
    elif failure.reason == FailureKind.NO_CHANCE:
        cure = f"Read `calls.logprobs`, and {_ASK_OTHERWISE}. Or have the server turn the model's thinking off"
    elif failure.reason == FailureKind.UNREADABLE:
        cure = "Read its replies in the view `calls`. Use a server that enforces a JSON schema, or a stronger model"
        change = None if options.structured else SuggestedSetting("structured", "true")
    elif options.structured:
        cure += ". If it takes no JSON schema, add --set llm.structured=false"
    return RunHaltedError(f"{said}. {cure}", deployment.model, change)


def persistent_provider_error(deployment: Deployment, error: ProviderError) -> RunHaltedError:
    """Return the error that stops a run after a server error that no retry can cure."""
    said = f"{deployment.label} reports: {str(error).rstrip('.')}"
    if error.kind == ErrorKind.SETTING:
        return RunHaltedError(
            f"{said}. Change or drop {error.setting}", deployment.model, SuggestedSetting(error.setting, None)
        )
    cure = {
        ErrorKind.KEY: "Check the key",
        ErrorKind.MODEL: "Check the model's name and the base URL, which usually ends in /v1",
        ErrorKind.RESPONSES_ONLY: "finsoc does not speak the Responses API. "
        "Choose another model, or serve it by a gateway",
        ErrorKind.NO_LOGPROBS: f"If this model gives none, {_ASK_OTHERWISE}. Otherwise turn them on at the server",
        ErrorKind.QUOTA: "Add credit or raise the spending limit with the provider",
    }[error.kind]
    if error.kind == ErrorKind.KEY and deployment.endpoint:
        unnamed = f"No key was sent: name the variable that holds it with --key-env {deployment.endpoint.url}=VARIABLE"
        cure = f"{cure} in {deployment.endpoint.key_variable}" if deployment.endpoint.key_variable else unnamed
    return RunHaltedError(f"{said}. {cure}")
