# `make quickstart` draws the questions and runs this: a real model, in minutes, on two cores.

data: quickstart/shapes/items.jsonl
split: {sizes: [20, 12, 40]}
images: {max_side: 256}
answerer:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  processor: {do_image_splitting: false, size: {longest_edge: 256}, max_image_size: {longest_edge: 256}}
# This small model answers better with this instruction than with the built-in one.
strategies:
  - use: {rule: pipeline, instructions: Answer with the letter.}
  # The paper's three main rules, which are scored as they are.
  - {use: {rule: fixed, instructions: Answer with the letter.}, baseline: true, mini: 8}
  - {use: {rule: order_vote, instructions: Answer with the letter.}, baseline: true, mini: 8}
  - {use: {rule: order_rerank, instructions: Answer with the letter.}, baseline: true, mini: 8}
# The comparison that is tested first: what the search selects, against its start.
primary: pipeline
seeds: [0, 1]
budgets: [20]
# Dear strategies, and these kinds of reading, are slow on a CPU.
search: {max_cost: 4, space: {think_tokens: 0, examples: 0, transforms: []}}
