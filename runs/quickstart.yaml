# `make quickstart` draws the questions and runs this: a real model, in minutes, on two cores.

data: quickstart/shapes/items.jsonl
split: {sizes: [16, 16, 40]}
answerer:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  processor: {do_image_splitting: false, size: {longest_edge: 256}, max_image_size: {longest_edge: 256}}
strategies:
  - use: {rule: fixed, instructions: Answer with the letter.}
  - use: {rule: order_vote, instructions: Answer with the letter.}
seeds: [0, 1]
budgets: [6, 12]
search: {islands: 2, mini: 16}
