"""Reading the counts of tokens in a response."""

from typing import Any

# No context is this long, so a larger count of tokens is a server's mistake.
_MOST_TOKENS = 10**8


def token_counts(response: Any) -> tuple[int, int, int | None]:
    """Return the numbers of prompt, completion and cached tokens."""
    cached = usage_count(response, "prompt_tokens_details", "cached_tokens")
    return (
        prompt_tokens(response),
        (usage_count(response, "completion_tokens") or 0) + hidden_tokens(response),
        cached,
    )


def prompt_tokens(response: Any) -> int:
    """Return the number of tokens that the model got, or 0 if the response does not say."""
    return usage_count(response, "prompt_tokens") or 0


def hidden_tokens(response: Any) -> int:
    """Return the tokens that only the total holds. Gemini counts its thinking there alone."""
    prompt, written = prompt_tokens(response), usage_count(response, "completion_tokens") or 0
    return max(0, (usage_count(response, "total_tokens") or 0) - prompt - written) if prompt else 0


def usage_count(response: Any, *keys: str) -> int | None:
    """Return a count under `usage`, or None if it is missing or impossible. No answer depends on it."""
    try:
        value = response["usage"]
        for key in keys:
            value = value[key]
        count = int(value)
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
    return count if 0 <= count <= _MOST_TOKENS else None
