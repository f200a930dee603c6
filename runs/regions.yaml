# A real study that fits on a CPU: SmolVLM-500M on 160 templated questions about two or three radiology images.
# analysis/real-models.md describes the questions, which are not distributed here. With them at runs/regions/items.jsonl, then:
#
#   evolve run runs/regions.yaml --out runs/regions/out

name: SmolVLM-500M on body regions
data: regions/items.jsonl
split: {sizes: [48, 32, 80]}
images: {max_side: 512}
answerer:
  model: HuggingFaceTB/SmolVLM-500M-Instruct
  processor: {do_image_splitting: false, size: {longest_edge: 512}, max_image_size: {longest_edge: 512}}
strategies: [pipeline]
seeds: [0, 1, 2]
budgets: [25]
# Thinking is too slow on a CPU.
search: {space: {think_tokens: 0}}
