"""A pipeline's readings in plain words. A kind or a value that has no words here is given by its name."""

from evolve.messages import counted
from evolve.records.events import Candidate, Outcome, ReadingVote
from evolve.render.text import listing
from evolve.report.blocks import StoredKeys, readings_of

# The kinds that ask the question itself, with the images that `frames` chooses.
_ASKING = {
    "letters": "It lists the options, and scores each by the probability of its letter",
    "option_text": "It scores each option by how likely its text is as the reply",
    "verify": "It asks a yes/no question about each option",
    "reasoned": "It lists the options, and the model reasons and gives its answer in one reply",
}
_SCORES = _ASKING | {
    "presence": "Where there are several images, it asks each alone whether it shows what the question asks "
    "about, or else each option, and works out which, how many or any",
    "content": "Where the options are texts, it asks each image alone what it shows, and scores each option "
    "by how likely it is as the reply in its best image",
    "agreement": "Where the options are yes and no, or name images, it has each image described, and scores "
    "whether they show the same thing, or which is most like the others",
}
_ACTIONS = {
    "letters": "asks for the letter",
    "option_text": "scores each option's text",
    "verify": "checks each option",
    "reasoned": "lets the model reason",
    "presence": "searches each image",
    "content": "asks what each image shows",
    "agreement": "compares the images' descriptions",
}
_SHORT_SCORES = {"option_text": "option text", "verify": "yes/no"}
_FRAMES = {
    "all": "It shows all the images",
    "each": "It shows each image in a call of its own",
    "named": "It shows the images that the question names, or all if it names none",
    "reversed": "It shows the images in reverse order",
    "montage": "It shows the images as one montage",
    "described": "It shows no image, but a few words in which the model has described each",
    "none": "It shows no image",
}
_SHORT_FRAMES = {
    "each": "each image alone",
    "named": "named images",
    "reversed": "images reversed",
    "described": "images described",
    "none": "no images",
}
_ZOOMS = {"centre": "an enlarged crop of its centre", "quadrants": "its four quadrants, enlarged"}
_WORDING = "system", "caption", "instructions", "prefix"


def describe_reading(reading: StoredKeys) -> str:
    """Return the sentences that say how a reading asks."""
    score = _SCORES.get(reading["score"], f"It is a reading of the kind {reading['score']}")
    if "views" in reading:
        score += f", averaged over up to {reading['views']} rotations of the options"
    if reading.get("length") == "per_token":
        score += ", per token"
    sentences = [score, *_image_sentences(reading)]
    if think := reading.get("think"):
        sentences.append(_thinking(think, in_reply=reading["score"] == "reasoned"))
    if examples := reading.get("examples"):
        sentences.append(f"The question follows {counted(examples, 'solved example')} from the pool")
    if own := _own_wording(reading):
        sentences.append(f"It has its own wording for {listing(own)}")
    return ". ".join(sentences) + "."


def _thinking(think: StoredKeys, in_reply: bool) -> str:
    tokens, chains = f"up to {think['tokens']:,} tokens", think.get("samples")
    if in_reply:
        vote = f". Up to {chains} sampled replies vote, until one answer leads by two" if chains else ""
        return f"A reply has {tokens}{vote}"
    averaged = f", in {chains} sampled chains that are averaged" if chains else ""
    return f"The model first writes {tokens} of reasoning{averaged}"


def _own_wording(reading: StoredKeys) -> list[str]:
    """Return the keys whose wording a reading does not inherit."""
    thinking = ["think.instructions"] if "instructions" in (reading.get("think") or {}) else []
    return [key for key in _WORDING if key in reading] + thinking


def _image_sentences(reading: StoredKeys) -> list[str]:
    frames = reading.get("frames", "all" if reading["score"] in _ASKING else None)
    shown = _FRAMES.get(frames, f"It has the setting frames: {frames}") if frames else ""
    if frames == "each":
        shown += f", and takes each option's {'highest' if reading.get('pool') == 'max' else 'mean'} score"
    changes = [f"is scaled down to {reading['max_side']} pixels"] if "max_side" in reading else []
    changes += ["has its number drawn on it"] if reading.get("numbered") else []
    changes += [f"is followed by {_ZOOMS[reading['zoom']]}"] if "zoom" in reading else []
    return [shown] * bool(shown) + [f"Each image {listing(changes)}"] * bool(changes)


def reading_action(reading: StoredKeys) -> str:
    """Return what a reading does in a few words, with only the setting that matters most."""
    if reading.get("frames") == "none":
        return "asks without the images"
    settings = [
        reading.get("think") and reading["score"] != "reasoned" and " after thinking",
        "model" in reading and f" with {reading['model']}",
        "examples" in reading and " after examples",
        reading.get("frames") == "each" and " image by image",
        "views" in reading and " in several orders",
    ]
    return _ACTIONS.get(reading["score"], f"reads by {reading['score']}") + str(
        next(filter(None, settings), "")
    )


def why_silent(vote: ReadingVote | None) -> str:
    """Return why a reading has no probabilities for an item. It has no vote after an early stop."""
    if vote is None:
        return "the earlier readings were sure enough"
    if vote.ran:
        return "no reply could be read"
    return f"{'its weight is 0 for' if vote.weight == 0 else 'it does not apply to'} this question"


def change_of(start: Outcome, outcome: Outcome) -> str:
    """Return whether an item that the start also answered is fixed, broken, still wrong or still right."""
    return [["still wrong", "fixed"], ["broken", "still right"]][start.correct][outcome.correct]


def reading_label(reading: StoredKeys) -> str:
    """Return a few words that tell a reading from the others, as in "option text, each image alone"."""
    think = reading.get("think") or {}
    parts = [
        _SHORT_SCORES.get(reading["score"], reading["score"]),
        reading.get("length") == "per_token" and "per token",
        "views" in reading and f"{reading['views']} rotations",
        "frames" in reading and _SHORT_FRAMES.get(reading["frames"], reading["frames"]),
        reading.get("pool") == "max" and "pooled by maximum",
        "max_side" in reading and f"{reading['max_side']} px",
        "zoom" in reading and f"zoom on {reading['zoom']}",
        reading.get("numbered") and "numbered",
        think and f"thinks for {think['tokens']} tokens",
        "samples" in think and f"{think['samples']} chains",
        "examples" in reading and counted(reading["examples"], "example"),
        _own_wording(reading) and "own wording",
        "model" in reading and f"model {reading['model']}",
    ]
    return ", ".join(str(part) for part in parts if part)


def pipeline_label(candidate: Candidate) -> str:
    """Return a pipeline's readings and their combination on one line, or "" for another rule."""
    labels, block = [reading_label(reading) for reading in readings_of(candidate)], candidate.block or {}
    if len(labels) < 2:
        return "".join(labels)
    stop = f", stops at {100 * block['stop_at']:g}%" if block.get("stop_at") else ""
    numbered = [f"({number}) {label}" for number, label in enumerate(labels, start=1)]
    return f"{'; '.join(numbered)}; {block['combine']}{stop}"
