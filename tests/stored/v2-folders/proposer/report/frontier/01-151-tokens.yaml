# The best on the holdout for 151 priced tokens per item, in a SIMULATED study proposer: fixed/seed-0, generation 0.
# It needs simulated as `answerer`. To score it on a data set:
#   evolve eval 01-151-tokens.yaml --data DATA --out DIR --positions balanced --model simulated --model-settings '{"landscape": {"ability": 0.7, "position_bias": [1.0, 0.3, 0.0, -0.5], "effects": {"every image": 1.2, "Compare the images": 1.2, "Check sides": 1.0, "Frame": 1.0, "You n": 1.0}, "confidence": {"single letter": 2.0}}}' --max-side 768 --jpeg-quality 90
# For a served model, add --url.
rule: fixed
metadata: []
system: You answer multiple-choice questions about images.
caption: 'Image {n}:'
instructions: Reply with the letter of the best option.
prefix: 'Answer:'
# Hashes of the searched images, for the warning on overlap. They may be deleted.
# searched-images/1: CBdLqkYM/i6A2BqehhXOG3oJIzUhSri44yXbTDVlK5P1MGxCAjUmZlEevcaBfpbFiQKhQN5Z56ylGFaqt1tuWOfWUSjQbBoFKeXg
