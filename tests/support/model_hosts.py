"""What particular providers refuse, in their own words. Each gives a rule for `Model.rules`."""

import json

from tests.support.model_rules import require

LARGEST_CAP = 65536
"""What a request that names no cap is taken to ask for."""


def lacks(field, words="property '{}' is unsupported"):
    def rule(request):
        require(f'"{field}":' not in json.dumps(request.body), words.format(field))

    return rule


def efforts(*levels):
    def rule(request):
        effort, listed = request.effort, ", ".join(levels)
        if request.protocol == "messages":
            words = f"This model does not support effort level '{effort}'. Supported levels: "
            require(effort in (None, *levels), f"{words}{listed}.")
            require(
                "none" in levels or request.body.get("thinking") != {"type": "disabled"},
                '"thinking.type.disabled" is not supported for this model. Use '
                '"thinking.type.adaptive" and "output_config.effort" to control thinking behavior.',
            )
        else:
            require(
                effort in (None, *levels),
                f"Unsupported value: '{effort}' is not supported with the 'scripted' model. "
                f"Supported values are: {listed}.",
                param="reasoning.effort" if request.protocol == "responses" else "reasoning_effort",
                code="unsupported_value",
            )

    return rule


def thinks_between_tools(request):
    require(
        request.body.get("thinking") != {"type": "disabled"},
        'To turn thinking off on this model, send "thinking": {"type": "between_tools"} instead '
        'of {"type": "disabled"}.',
    )


def output_tokens(most):
    def rule(request):
        cap = request.output_tokens_max or 0
        words = {
            "messages": f"max_tokens: {cap} > {most}, which is the maximum allowed number of "
            "output tokens for scripted",
            "chat": f"max_tokens is too large: {cap}. This model supports at most {most} "
            f"completion tokens, whereas you provided {cap}.",
            "responses": f"`max_output_tokens` must be less than or equal to `{most}`",
        }
        require(cap <= most, words[request.protocol])

    return rule


def tokens_per_minute(limit):
    """Groq counts the whole cap as if it were used."""

    def rule(request):
        requested = request.prompt_tokens + (request.output_tokens_max or 0)
        require(
            requested <= limit,
            "Request too large for model `scripted` in organization `org_1` service tier "
            f"`on_demand` on tokens per minute (TPM): Limit {limit}, Requested {requested}, "
            "please reduce your message size and try again.",
            status=413,
            type="tokens",
            code="rate_limit_exceeded",
        )

    return rule


def credit_for(tokens):
    """OpenRouter wants the price of the whole cap in hand."""

    def rule(request):
        cap = request.output_tokens_max or LARGEST_CAP
        require(
            cap <= tokens,
            "This request requires more credits, or fewer max_tokens. You requested up to "
            f"{cap} tokens, but can only afford {tokens}.",
            status=402,
            code=402,
        )

    return rule
