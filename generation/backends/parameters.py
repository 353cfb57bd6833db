"""Parameters: the fields that a researcher may add to a request, such as `reasoning_effort`."""

import json
from collections.abc import Mapping
from typing import Any

_MAX_JSON_CHARACTERS = 20_000
# The names that cannot be parameters, under the reason why not.
_REFUSED = {
    "it would replace the model or the messages": (
        "model models messages prompt input conversation chat_template"
    ),
    "addresses, keys and headers come from the environment alone": (
        "url base_url api_base api_key headers extra_headers extra_query authorization"
    ),
    "write what it holds directly under the model's name": "extra_body",
    "set it under 'decoding', or with the judge": (
        "temperature top_p max_tokens max_completion_tokens"
    ),
    "Foil sets it for each call": (
        "seed n stream stream_options logprobs top_logprobs tokenize add_generation_prompt "
        "continue_final_message return_tensors return_dict"
    ),
}
_WHY_NOT = {name: cause for cause, names in _REFUSED.items() for name in names.split()}


def checked(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters, or raise ValueError if they cannot be sent.

    It refuses a reserved name, too much text, a number that is not finite, a `{{` placeholder
    and a null character.
    """
    for name in [*parameters, *_nested_arguments(parameters)]:
        cause = _WHY_NOT.get(name.lower().replace("-", "_"))
        if cause:
            raise ValueError(f"'{name}' cannot be a parameter: {cause}.")
    text = json.dumps(parameters, allow_nan=False)
    if len(text) > _MAX_JSON_CHARACTERS:
        raise ValueError(f"these are past the limit of {_MAX_JSON_CHARACTERS:,} characters.")
    has_placeholder = any(isinstance(value, str) and "{{" in value for value in parameters.values())
    if has_placeholder or "\\u0000" in text:
        raise ValueError(
            "a parameter is plain text. "
            "To vary one, give each level of a factor its own 'parameters'."
        )
    return parameters


def template_arguments(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return parameters as the arguments of a chat template. vLLM's nested spelling works too."""
    flat = {**parameters, **_nested_arguments(parameters)}
    return {
        name: value
        for name, value in flat.items()
        if name != "chat_template_kwargs" and value is not None
    }


def in_words(parameters: Mapping[str, Any]) -> str:
    """Write parameters for a person to read, as in `reasoning_effort=low`."""
    settings = []
    for name, value in parameters.items():
        text = value if isinstance(value, str) else json.dumps(value)
        settings.append(f"{name}={text}")
    return ", ".join(settings)


def _nested_arguments(parameters: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the nested `chat_template_kwargs`, in which vLLM takes a template's arguments."""
    inner = parameters.get("chat_template_kwargs")
    return inner if isinstance(inner, dict) else {}
