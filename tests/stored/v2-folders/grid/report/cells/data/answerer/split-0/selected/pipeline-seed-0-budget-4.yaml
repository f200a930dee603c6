# Selected on the holdout by the study grid: data/answerer/split-0: pipeline/seed-0, budget 4, generation 2.
# It needs answerer as `answerer`. To score it on a data set:
#   evolve eval pipeline-seed-0-budget-4.yaml --data DATA --out DIR --positions balanced --model answerer
# For a served model, add --url.
rule: pipeline
metadata: []
system: You answer multiple-choice questions about images.
caption: 'Image {n}:'
instructions: Reply with the letter of the best option.
prefix: 'Answer:'
text_instructions: Reply in a few words.
verify_instructions: Is the proposed answer correct? Reply Yes or No.
think_instructions: Describe what each image shows, and reason step by step.
readings:
- score: letters
  views: 4
combine: mean
stop_at: null
fitted:
  structure: 63e32a70dab6
  images:
    max_side: 768
    format: jpeg
    quality: 90
    background: white
# Hashes of the searched images, for the warning on overlap. They may be deleted.
# searched-images/1: CBdLqkYM/i6A2BqehhXOG3oJIzUhSri44yXbTDVlK5P1MGxCAjUmZlEevcaBfpbFiQKhQN5Z56ylGFaqt1tuWOfWUSjQbBoFKeXg
