# The study we recommend on MedFrameQA (Yu et al., arXiv:2505.16964): balanced option positions, racing,
# a test part with many effective groups, and the same settings for every rule. No rule sees metadata.
# This file has not been run on a GPU; see docs/cluster.md.
#
#   evolve doctor runs/medframeqa.yaml
#   evolve run runs/medframeqa.yaml --out runs/medframeqa

data:
  path: SuhaoYu1020/MedFrameQA
  split: test
  columns: {group: video_id}
split: ../splits/medframeqa.json

# The paper's answerer, on one GPU of 40 GB or more. The built-in mutator writes the strategies.
answerer:
  model: cyankiwi/Qwen3.5-35B-A3B-AWQ-4bit
  serve: {context: 8192, weights: 22.8, args: --max-num-seqs 32}

# The paper's proposer needs a GPU of 80 GB to itself, or two smaller ones with `tensor_parallel: 2`.
# It cannot share the answerer's, because `pipeline` needs memory there to score the text of options.
# proposer:
#   model: cyankiwi/Qwen3-Coder-Next-AWQ-4bit
#   serve: {context: 16384, weights: 41, args: --max-num-seqs 16}

strategies: [pipeline, fixed, order_vote, order_rerank, prob_vote]
seeds: [0, 1, 2, 3, 4]
budgets: [50, 100]
# To bound the GPU time of the whole study, add: limit: {hours: 24}

# For `evolve launch`. Add your cluster's partition, account and set-up lines.
# With `gpu_memory` (GiB for each GPU), a model that cannot fit is refused before the job is queued.
slurm:
  memory: 96G
  time: "08:00:00"
