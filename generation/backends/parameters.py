"""What a researcher may add to a request."""

import json
from collections.abc import Mapping
from typing import Any

_LONGEST = 20_000
_REFUSED = {
    "it would replace the model or the messages": "model models messages prompt input conversation chat_template",
    "addresses, keys and headers come from the environment alone": (
        "url base_url api_base api_key headers extra_headers extra_query authorization"
    ),
    "write what it holds directly under the model's name": "extra_body",
    "set it under 'decoding', or with the judge": "temperature top_p max_tokens max_completion_tokens",
    "Foil sets it for each call": (
        "seed n stream stream_options logprobs top_logprobs tokenize add_generation_prompt continue_final_message "
        "return_tensors return_dict"
    ),
}
_WHY_NOT = {name: cause for cause, names in _REFUSED.items() for name in names.split()}


def checked(parameters: dict[str, Any]) -> dict[str, Any]:
    """Raises ValueError."""
    for name in [*parameters, *_template_arguments(parameters)]:
        if cause := _WHY_NOT.get(name.lower().replace("-", "_")):
            raise ValueError(f"'{name}' cannot be a parameter: {cause}.")
    if len(text := json.dumps(parameters, allow_nan=False)) > _LONGEST:
        raise ValueError(f"these are past the limit of {_LONGEST:,} characters.")
    if (
        any(isinstance(value, str) and "{{" in value for value in parameters.values())
        or "\\u0000" in text
    ):
        raise ValueError(
            "a parameter is plain text. To vary one, give each level of a factor its own 'parameters'."
        )
    return parameters


def for_a_template(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """vLLM's spelling works for a local model too."""
    flat = {**parameters, **_template_arguments(parameters)}
    return {
        name: value
        for name, value in flat.items()
        if name != "chat_template_kwargs" and value is not None
    }


def in_words(parameters: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={v if isinstance(v, str) else json.dumps(v)}" for name, v in parameters.items()
    )


def _template_arguments(parameters: Mapping[str, Any]) -> Mapping[str, Any]:
    inner = parameters.get("chat_template_kwargs")
    return inner if isinstance(inner, dict) else {}
