"""An OpenAI-compatible server on loopback whose replies depend only on the request.

The stored folders hold its replies, and the tests start it again to resume and extend them. Changing a reply
therefore breaks those tests. It serves three models:

- `proposer` writes strategies: valid edits, valid whole blocks and unusable replies.
- `answerer` answers the stored questions: some with probabilities, some only in text and some not at all.
- `writer` writes the text and JSON that `convert` and `describe` ask for.
"""

import json
import math
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random
from threading import Thread

MODELS = ("proposer", "answerer", "writer")
ADVICE = (
    "Look at every image before you choose.",
    "Compare the images with one another.",
    "Check sides, sizes and positions.",
    "Rule out any option that an image contradicts.",
    "Note colours, shapes and edges.",
    "Commit to a single letter.",
)
COLOURS = ("red", "green", "blue")
SHAPES = ("circle", "square")


def gold_of(case, options):
    """Returns the index of the right option of a stored question. It is most often the first."""
    return Random(f"gold {case}").choice([0, *range(options)])


def propose(prompt, prefix, rng):
    advice = f"{rng.choice(ADVICE)} Take {rng.randrange(2, 99)} seconds."
    if prefix.startswith("New instruction"):
        return f'{advice}"' if rng.random() < 0.6 else "I cannot think of one"
    block = prompt.rpartition("```yaml\n")[2].partition("```")[0]
    old = re.search(r"^instructions: .*", block, re.MULTILINE)[0]
    edits = [(old, f"instructions: {advice}")]
    if "\nviews: " in block and rng.random() < 0.4:
        edits.append((re.search(r"^views: .*", block, re.MULTILINE)[0], f"views: {rng.randint(1, 3)}"))
    draw = rng.random()
    if draw < 0.2:
        return "\nThe strategy is good as it is."
    if draw < 0.35:
        edits = [(old, old)]
    elif draw < 0.5:
        edits = [(old, f"{old}\nconfidence: high")]
    if prefix.startswith("```") or rng.random() < 0.25:
        for search, replace in edits:
            block = block.replace(search, replace)
        return f"\n{block}```"
    return "\n<<<<<<< SEARCH".join(f"\n{search}\n=======\n{new}\n>>>>>>> REPLACE" for search, new in edits)


def answer(prompt, rng):
    """Returns the text of a reply, and the log-probabilities of the likeliest first tokens."""
    options = re.findall(r"^([A-Z])\. (.*)", prompt, re.MULTILINE)
    if not options:
        yes = rng.uniform(0.1, 0.9)
        return " Yes" if yes > 0.5 else " No", {" Yes": math.log(yes), " No": math.log(1 - yes)}
    case = re.search(r"case (\d+), of (\d+) options", prompt)
    gold = case and f"finding {case[1]}{'abcd'[gold_of(int(case[1]), int(case[2]))]}"
    ability = 0.8 + 0.9 * ("image" in prompt.rpartition("\n")[2])
    logits = {letter: 3 * rng.random() + ability * (option == gold) for letter, option in options}
    best = max(logits, key=logits.get)
    # The share of replies without probabilities depends on the wording, and so differs between candidates.
    in_text = Random(prompt.rpartition("\n")[2]).choice([0.1, 0.5, 1.0])
    if case and rng.random() < in_text:
        return (f" I choose ({best})." if rng.random() < 0.85 else " It is unclear."), {" I": -0.1, " It": -3}
    total = math.log(sum(map(math.exp, logits.values())))
    return f" {best}", {f" {letter}": round(logit - total, 3) for letter, logit in logits.items()}


def write(prompt, schema, rng):
    if schema:
        return "No JSON this time." if rng.random() < 0.1 else json.dumps(fill(schema, schema, prompt, rng))
    if prompt.endswith("then correct or hallucinated."):
        numbers = re.findall(r"^(\d+)\. ", prompt, re.MULTILINE)
        return "\n".join(f"{number}. {rng.choice(['correct', 'hallucinated'])}" for number in numbers)
    return f"The picture shows a {rng.choice(SHAPES)}. It is {rng.choice(COLOURS)}."


def fill(schema, root, prompt, rng, key=""):
    """Returns a value that fits a JSON schema."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    if "properties" in schema:
        return {name: fill(part, root, prompt, rng, name) for name, part in schema["properties"].items()}
    if key == "picks":
        return rng.sample(range(1, schema["items"]["maximum"] + 1), schema["minItems"])
    if key == "categories":
        given = re.search(r"Answer given: (.*)", prompt)[1]
        return [name for name in schema["items"]["enum"] if name in given]
    if "items" in schema:
        return [fill(schema["items"], root, prompt, rng) for _ in range(schema["minItems"])]
    if key == "verdict":
        return "clearly wrong" if rng.random() < 0.7 else "partly right"
    if key in ("grade", "rating"):
        return rng.randint(1, 5)
    if key in ("shape", "colour"):
        content = prompt.rpartition("Description:")[2]
        return next(
            (f"a {word} one" for word in {"shape": SHAPES, "colour": COLOURS}[key] if word in content), "n/a"
        )
    return f"{rng.choice(['left', 'right', 'upper'])} lobe {rng.randrange(100, 999)}"


def complete(request):
    turns = [(message["role"], _text(message["content"])) for message in request["messages"]]
    prefix = turns.pop()[1] if request.get("continue_final_message") else ""
    prompt = turns[-1][1]
    # A string seeds the same stream in every version of Python.
    rng = Random(json.dumps([turns, prefix, request.get("seed") if request.get("temperature") else None]))
    choice = {"index": 0, "finish_reason": "stop"}
    if request["model"] == "answerer" or (request["model"] == "writer" and "\nA. " in prompt):
        text, top = answer(prompt, rng)
        if request.get("logprobs"):
            listed = [{"token": token, "logprob": logprob} for token, logprob in top.items()]
            first = max(listed, key=lambda entry: entry["logprob"])
            choice["logprobs"] = {"content": [first | {"top_logprobs": listed}]}
    elif request["model"] == "proposer":
        text = propose(prompt, prefix, rng) if "instruction" in prompt else "B"
    else:
        text = write(prompt, request.get("response_format", {}).get("json_schema", {}).get("schema"), rng)
    # A closed turn costs more tokens than a continued one, which is how a client detects prefixes.
    tokens = sum(4 + len(content) // 4 for _, content in turns) + len(prefix) // 4
    return {
        "model": request["model"],
        "choices": [choice | {"message": {"role": "assistant", "content": text}}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 1 + len(text) // 4},
    }


def _text(content):
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", "[image]") for part in content)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._send({"data": [{"id": name} for name in MODELS]} if self.path == "/v1/models" else None)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._send(complete(request) if self.path == "/v1/chat/completions" else None)

    def _send(self, found):
        body = json.dumps(found or {"error": "no such route"}).encode()
        self.send_response(200 if found else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def scripted_server():
    """Serves on a free port, and yields the URL."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
