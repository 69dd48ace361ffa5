"""Inferring a model's maker and base weights from its name."""

import re
from dataclasses import dataclass
from functools import lru_cache

# The first match wins, so bases that others fine-tune come before those who fine-tune them.
_MAKERS = {
    "Meta": r"(?<!o)llama",
    "Alibaba": r"qwen|qwq",
    "Mistral": r"mi[sx]tral|(?:mini|code|dev|magi)stral",
    "Google": r"gemini|gemma",
    "OpenAI": r"gpt|^o\d",
    "Anthropic": r"claude|^(?:opus|sonnet|haiku)",
    "DeepSeek": r"deepseek",
    "xAI": r"grok",
    "Zhipu": r"glm",
    "MiniMax": r"minimax",
    "Moonshot": r"kimi",
    "Microsoft": r"^phi",
    "Cohere": r"^command",
}
_PROVIDER = re.compile(r"^(?:(?:openai|anthropic|openrouter|ollama|azure|bedrock|google|ft):)+")
_HOST = re.compile(r"^(?:.*/|(?:[a-z]{2,6}\.)?(?:anthropic|meta|mistral|cohere)\.)")
_FINE_TUNE = re.compile(r"(?:^|:)ft:([^:]+)")
_PACKAGING = re.compile(
    r"[-_:@.](?:\d{4}-?\d\d-?\d\d|\d{4}|latest|preview|free|instruct|it|gguf|awq|gptq|fp\d+|bf16|q\d\w*|v\d:\d)(?![a-z\d])"
)
_OPEN_BASE = re.compile(r"(llama|qwen|gemma|mistral)[-_ ]?v?(\d+(?:\.\d+)?(?![\d.]*b))?.*?(\d+(?:\.\d+)?b)\b")


@dataclass(frozen=True)
class ModelFamily:
    maker: str | None  # of the base model; None where the name does not tell
    weights: str  # the same for one model under two aliases or hosts, and for fine-tunes of one base


@lru_cache(4096)
def model_family(model: str) -> ModelFamily:
    """Return the maker and base weights that a model's name suggests, whatever its host, date or fine-tune."""
    name = model.strip().lower()
    if tuned := _FINE_TUNE.search(name):
        name = tuned[1]
    name = _HOST.sub("", _PROVIDER.sub("", name))
    maker = next((maker for maker, pattern in _MAKERS.items() if re.search(pattern, name)), None)
    if maker:
        name = _PACKAGING.sub("", name)
    if base := _OPEN_BASE.search(name):
        name = "-".join(filter(None, base.groups()))
    return ModelFamily(maker, re.sub(r"[-_.: ]+", "-", name))
