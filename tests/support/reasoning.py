"""A stand-in for a model that reasons by default, with the rules that OpenAI documents."""

from tests.support.scripted_server import completion, error

THINKING_TOKENS = 1500


def reasoner(script, efforts=("none", "low", "medium", "high")):
    def answer(asked):
        effort = asked.get("reasoning_effort", "medium")
        if unknown := {"max_tokens", "thinking", "chat_template_kwargs"} & asked.keys():
            return error(
                400, "Unsupported parameter", code="unsupported_parameter", param=min(unknown)
            )
        if effort not in efforts:
            return error(
                400,
                f"Unsupported value: '{effort}'",
                code="unsupported_value",
                param="reasoning_effort",
            )
        if effort != "none" and (sampling := {"temperature", "top_p", "logprobs"} & asked.keys()):
            return error(
                400, "Unsupported with this model", code="unsupported_value", param=min(sampling)
            )
        thought, limit = THINKING_TOKENS * (effort != "none"), asked["max_completion_tokens"]
        text = f"OK {asked.get('seed')}" if asked.is_probe else script(asked)
        reply = completion("", "length") if limit <= thought else completion(text)
        written = min(thought + 10, limit)
        reply.body["usage"] |= {
            "completion_tokens": written,
            "total_tokens": 30 + written,
            "completion_tokens_details": {"reasoning_tokens": min(thought, limit)},
        }
        return reply

    return {"script": answer, "probes": answer}
