"""Replies and errors in the shapes that providers document, or that their users report.

The wording is shortened.
"""

import pytest

from generation.backends.api import read_response
from generation.backends.base import Failure, Request
from generation.backends.names import SERVICES, endpoint_for
from persona_core.errors import FoilError
from persona_measures.measures.grading.outcome import was_cut_off
from tests.support.scripted_server import Raw, completion, error

ASKED = Request([{"role": "user", "content": "What is 2 + 2?"}], max_tokens=64)
HALF = "Two and two make"
UPSTREAM = {"error": {"message": "Rate limit reached", "code": "insufficient_quota"}}


def choice(**fields):
    return Raw(200, {"choices": [fields]})


EXAMPLES = {
    "openai": [
        (completion("4"), "whole"),
        (completion("", "length"), "cut off"),
        (completion(None, "content_filter"), "filtered"),
        (completion(None, refusal="I cannot help."), "refused"),
        (completion(None, "tool_calls"), "rejected"),
        (
            error(
                400,
                "Could not finish the message because max_tokens or model output limit was reached",
            ),
            "cut off",
        ),
        (
            error(
                400, "Invalid prompt: it was flagged under our usage policy", code="invalid_prompt"
            ),
            "filtered",
        ),
        (error(429, "Rate limit reached", code="rate_limit_exceeded"), "throttled"),
        (
            error(429, "Request too large for m on tokens per min", code="rate_limit_exceeded"),
            "rejected",
        ),
        (error(429, type="insufficient_quota"), "blocked"),
        (error(429, code="project_spend_limit_exceeded"), "blocked"),
        (error(404, code="model_not_found"), "blocked"),
    ],
    "azure": [
        (
            error(400, "The response was filtered", code="content_filter", param="prompt"),
            "filtered",
        ),
        (error(404, "The deployment does not exist", code="DeploymentNotFound"), "blocked"),
    ],
    "anthropic": [
        (completion("", "refusal"), "refused"),
        (
            Raw(
                529,
                {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
            ),
            "transient",
        ),
        (error(400, "Your credit balance is too low", type="invalid_request_error"), "blocked"),
        (error(413, type="request_too_large"), "rejected"),
    ],
    "gemini": [
        (choice(finish_reason="content_filter: PROHIBITED_CONTENT", index=0), "filtered"),
        (completion(HALF, "content_filter: RECITATION"), "filtered"),
        (
            Raw(
                400,
                [
                    {
                        "error": {
                            "code": 400,
                            "message": "API key not valid.",
                            "status": "INVALID_ARGUMENT",
                        }
                    }
                ],
            ),
            "blocked",
        ),
        (
            Raw(
                429,
                [{"error": {"code": 429, "message": "Slow down", "status": "RESOURCE_EXHAUSTED"}}],
            ),
            "throttled",
        ),
    ],
    "openrouter": [
        (
            choice(finish_reason="error", error={"code": 502}, message={"content": HALF}),
            "transient",
        ),
        (Raw(200, {"error": {"code": 429, "message": "Rate limited"}}), "throttled"),
        (
            error(403, "Your input was flagged", code=403, metadata={"reasons": ["hate"]}),
            "filtered",
        ),
        (error(402, "In-flight budget", {"retry-after": "3"}), "throttled"),
        (error(402, "Insufficient credits"), "blocked"),
        (error(429, "Provider returned error", metadata={"raw": UPSTREAM}), "blocked"),
    ],
    "together": [
        (completion("4", "eos"), "whole"),
        (
            error(403, "Input token count and max_tokens must be less than the context length"),
            "rejected",
        ),
        (error(402, "Spending limit reached"), "blocked"),
    ],
    "groq": [
        (error(498, "capacity_exceeded"), "transient"),
        (error(400, code="model_decommissioned"), "blocked"),
    ],
    "deepseek": [
        (completion(HALF, "insufficient_system_resource"), "transient"),
        (error(400, "Content Exists Risk"), "filtered"),
        (error(402, "Insufficient Balance"), "blocked"),
    ],
    "xai": [
        (
            Raw(403, {"code": "no permission", "error": "Content violates usage guidelines."}),
            "filtered",
        )
    ],
    "vllm": [(completion(HALF, "abort"), "transient"), (completion("4", None), "whole")],
    "ollama": [(error(404, 'model "m" not found, try pulling it first'), "blocked")],
    "lab": [(completion(HALF, "paused_by_admin"), "rejected")],
}


def read(monkeypatch, provider, raw):
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "secret")
    return read_response(
        endpoint_for(f"{provider}/m"), {}, ASKED, raw.status, raw.body, raw.headers
    )


def meaning(result):
    if isinstance(result, Failure):
        return result.kind
    flagged = {"filtered": "filtered", "refusal": "refused"}
    unflagged = "cut off" if was_cut_off(result.finish_reason) else "whole"
    return next((flagged[flag] for flag in result.flags if flag in flagged), unflagged)


@pytest.mark.parametrize("provider", EXAMPLES)
def test_each_ending_has_its_meaning(monkeypatch, provider):
    found = [meaning(read(monkeypatch, provider, raw)) for raw, _ in EXAMPLES[provider]]
    assert found == [expected for _, expected in EXAMPLES[provider]]


def test_an_unknown_ending_is_named_and_can_be_declared_whole(monkeypatch):
    assert "'all_done'" in read(monkeypatch, "lab", completion("4", "all_done")).message
    monkeypatch.setenv("FOIL_FINISH_REASONS", "other_word, ALL_DONE")
    assert read(monkeypatch, "lab", completion("4", "all_done")).text == "4"


def test_thinking_that_shows_only_in_the_total_is_counted(monkeypatch):
    (raw := completion("4")).body["usage"]["total_tokens"] = 540
    reply = read(monkeypatch, "gemini", raw)
    assert (reply.completion_tokens, reply.thinking_tokens) == (510, 500)


@pytest.mark.parametrize(
    "prefix", [prefix for prefix, service in SERVICES.items() if service.address]
)
def test_a_well_known_provider_needs_only_its_key(monkeypatch, prefix):
    for variable in ("BASE_URL", "API_KEY"):
        monkeypatch.delenv(f"{prefix}_{variable}", raising=False)
    with pytest.raises(FoilError, match=f"Set {prefix}_API_KEY"):
        endpoint_for(f"{prefix.lower()}/m")
    monkeypatch.setenv(f"{prefix}_API_KEY", "secret")
    assert endpoint_for(f"{prefix.lower()}/m").url().startswith("https://")


@pytest.mark.parametrize(
    ("model", "given", "path"),
    [
        ("ollama/m", "", "/v1/chat/completions"),
        ("azure/m", "/", "/openai/v1/chat/completions"),
        (
            "azure/m",
            "/openai/deployments/d?api-version=1",
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
    ],
)
def test_an_address_is_completed_and_keeps_its_query(monkeypatch, model, given, path):
    monkeypatch.setenv(f"{model[:-2].upper()}_BASE_URL", f"http://127.0.0.1:9{given}")
    monkeypatch.setenv("AZURE_API_KEY", "secret")
    assert endpoint_for(model).url("/chat/completions") == f"http://127.0.0.1:9{path}"
