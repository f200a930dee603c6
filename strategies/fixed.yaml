rule: fixed
system: You answer multiple-choice questions about images.
caption: "Image {n}:"
instructions: Reply with the letter of the best option.
prefix: "Answer:"
