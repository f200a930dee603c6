"""Made-up questions whose words and forms vary. The simulator treats them all alike."""

from dataclasses import replace
from random import Random

from evolve.models.simulated.items import make_items

OPENINGS = "Which", "Tell me which", "Decide what", "Say which", "Pick whichever"
ADJECTIVES = "largest", "smallest", "darkest", "brightest", "nearest", "oldest", "usual", "missing"
NOUNS = "finding", "organ", "object", "colour", "shape", "pattern", "lesion", "label", "vessel", "shadow"
PLACES = "", "", " on the left", " on the right", " at the top", " in image 1", " in the last image"
# None keeps an item's own four texts.
OPTIONS = None, None, ("Yes", "No"), ("None", "One", "Two"), ("Image 1", "Image 2")


def varied_items(count, *, group_size=4, seed=0):
    rng, items = Random(seed), []
    for item in make_items(count, group_size=group_size, seed=seed):
        opening, adjective, noun, place, options = map(
            rng.choice, (OPENINGS, ADJECTIVES, NOUNS, PLACES, OPTIONS)
        )
        letters = item.letters[: len(options or item.options)]
        text = f"{opening} {adjective} {noun}{place} fits case {item.id}?"
        items.append(
            replace(
                item,
                question=text,
                options=options or item.options,
                letters=letters,
                answer=rng.choice(letters),
            )
        )
    return items
