rule: order_vote
system: You answer multiple-choice questions about images.
caption: "Image {n}:"
instructions: Reply with the letter of the best option.
prefix: "Answer:"
views: 2
tie_break: earlier
fallback: none
