# A real study that fits on a CPU: SmolVLM-256M on the yes/no questions of VQA-RAD (Lau et al., CC0).
# Put the set's JSON file at runs/vqa-rad/questions.json and its pictures in runs/vqa-rad/images, then:
#
#   evolve run runs/vqa-rad.yaml --out runs/vqa-rad/out

name: SmolVLM-256M on VQA-RAD
data: vqa-rad/questions.json
split: {sizes: [0.65, 0.10, 0.25]}
images: {max_side: 256}
answerer:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  processor: {do_image_splitting: false, size: {longest_edge: 256}, max_image_size: {longest_edge: 256}}
strategies: [fixed, order_vote, prob_vote]
seeds: [0, 1, 2]
budgets: [10, 20]
search: {mini: 64}
