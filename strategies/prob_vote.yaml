rule: prob_vote
system: You answer multiple-choice questions about images.
caption: "Image {n}:"
instructions: Reply with the letter of the best option.
prefix: "Answer:"
views: 4
threshold: 0.7
aggregation: mean
prior_removal: 0
