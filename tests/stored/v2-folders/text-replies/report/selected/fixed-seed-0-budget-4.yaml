# Selected on the holdout by the study text-replies: fixed/seed-0, budget 4, generation 3.
# It needs answerer as `answerer`. To score it on a data set:
#   evolve eval fixed-seed-0-budget-4.yaml --data DATA --out DIR --positions published --model answerer --max-side 768 --jpeg-quality 90
# For a served model, add --url.
rule: fixed
metadata: []
system: You answer multiple-choice questions about images.
caption: 'Image {n}:'
instructions: Give most weight to the clearest image. Reply with the letter of the best option.
prefix: 'Answer:'
# Hashes of the searched images, for the warning on overlap. They may be deleted.
# searched-images/1: CBdLqkYM/i6A2BqehhXOG3oJIzUhSri44yXbTDVlK5P1MGxCAjUmZlEevcaBfpbFiQKhQN5Z56ylGFaqt1tuWOfWUSjQbBoFKeXg
