"""The kinds of reading, by the value of `score`. Each is one file, and all else reads this registry."""

from evolve.rules.pipeline.kinds import agreement, content, letters, option_text, presence, reasoned, verify
from evolve.rules.pipeline.kinds.base import Kind

# A search tries them in this order.
KINDS: dict[str, Kind] = {
    "letters": letters.KIND,
    "option_text": option_text.KIND,
    "presence": presence.KIND,
    "content": content.KIND,
    "agreement": agreement.KIND,
    "reasoned": reasoned.KIND,
    "verify": verify.KIND,
}
