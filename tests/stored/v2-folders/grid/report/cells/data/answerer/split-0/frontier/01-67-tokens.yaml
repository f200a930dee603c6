# The best on the holdout for 67 priced tokens per item, in the study grid: data/answerer/split-0: pipeline/seed-0, generation 0.
# It needs answerer as `answerer`. To score it on a data set:
#   evolve eval 01-67-tokens.yaml --data DATA --out DIR --positions balanced --model answerer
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
combine: mean
stop_at: null
fitted:
  structure: a89947836731
  images:
    max_side: 768
    format: jpeg
    quality: 90
    background: white
# Hashes of the searched images, for the warning on overlap. They may be deleted.
# searched-images/1: CBdLqkYM/i6A2BqehhXOG3oJIzUhSri44yXbTDVlK5P1MGxCAjUmZlEevcaBfpbFiQKhQN5Z56ylGFaqt1tuWOfWUSjQbBoFKeXg
