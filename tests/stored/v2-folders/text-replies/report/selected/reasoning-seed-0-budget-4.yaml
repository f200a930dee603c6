# Selected on the holdout by the study text-replies: reasoning/seed-0, budget 4, generation 2.
# It needs answerer as `answerer`. To score it on a data set:
#   evolve eval reasoning-seed-0-budget-4.yaml --data DATA --out DIR --positions published --model answerer --max-side 768 --jpeg-quality 90
# For a served model, add --url.
rule: reasoning
metadata: []
system: You answer multiple-choice questions about images.
caption: 'Image {n}:'
instructions: A longer option is not more likely to be right. Reply with the letter of the best option.
prefix: 'Answer:'
read_frames: Note the main finding in each image.
read_sequence: Note what changes from one image to the next.
compare_options: Check each option against what you noted.
conclude: Keep the option that all the images support.
# Hashes of the searched images, for the warning on overlap. They may be deleted.
# searched-images/1: CBdLqkYM/i6A2BqehhXOG3oJIzUhSri44yXbTDVlK5P1MGxCAjUmZlEevcaBfpbFiQKhQN5Z56ylGFaqt1tuWOfWUSjQbBoFKeXg
