"""Reading a server's list of models. It may lack a name that is valid, so only a chat call can refuse one."""

from dataclasses import dataclass

from evolve.models.http.credentials import printable
from evolve.models.http.endpoint import Endpoint, RequestRejected


@dataclass(frozen=True, slots=True)
class Listing:
    """The model's entry in /v1/models. Its fields are empty if the server lists no such model."""

    owner: str = ""
    # The weights behind the served name.
    root: str = ""
    context: str = ""
    # The names in a list that lacks the model.
    others: tuple[str, ...] = ()

    def lacking(self, endpoint: Endpoint, model: str) -> str:
        """Return the message for a model that the server turns out not to have."""
        names = ", ".join(repr(printable(name)) for name in self.others[:20])
        return f"{endpoint.name} does not serve the model {model!r}; it serves {names}"


async def read_listing(endpoint: Endpoint, base: str, model: str) -> Listing | None:
    """Return the model's entry, or None if `base` has no list, or wants another kind of key for it."""
    try:
        entries = (await endpoint.look_up(f"{base}/models")).get("data")
    except RequestRejected:
        return None
    if not isinstance(entries, list) or not entries:
        return None
    served = {str(entry.get("id")): entry for entry in entries if isinstance(entry, dict)}
    # As it was given, and as Ollama and Gemini list it.
    spellings = model, f"{model}:latest", f"models/{model}"
    if (entry := next((served[name] for name in spellings if name in served), None)) is None:
        return Listing(others=tuple(served))
    # The second is llama.cpp's.
    meta = entry.get("meta")
    context = entry.get("max_model_len") or (meta.get("n_ctx") if isinstance(meta, dict) else None)
    possible = str(context).isdecimal() and len(str(context)) < 10
    owner, root = (printable(entry.get(key) or "") for key in ("owned_by", "root"))
    return Listing(owner, root, str(context) if possible else "")
