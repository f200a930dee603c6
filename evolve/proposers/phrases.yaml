# The mutator's sentences, by the key they are written for. Any other wording draws on `instructions`.
# The keys under `whole` hold one phrase at a time; the others collect sentences.
whole:
  caption:
    - "Image {n}:"
    - "Frame {n}:"
    - "Image {n} of {total}:"
    - "Frame {n} of {total}:"
    - "Picture {n}:"
    - "[{n}]"
  prefix:
    - "Answer:"
    - "Final answer:"
    - "Best option:"
    - "The answer is"
    - "The correct option is"
    - "Letter:"
  text_prefix:
    - "Answer:"
    - "Short answer:"
    - "The answer is"
    - "Final answer:"
    - ""
  content:
    - What is shown? Reply in a few words.
    - What is the main thing in this image? Name it briefly.
    - Name what this image shows.
    - What is this? Answer briefly.
    - What stands out in this image? Reply in a few words.
    - What kind of thing is in this image? Reply with its name.
  agreement:
    - What is shown? Reply in a few words.
    - What is the main thing in this image? Name it briefly.
    - Name what this image shows.
    - What is this? Answer briefly.
    - What stands out in this image? Reply in a few words.
    - What kind of thing is in this image? Reply with its name.
  presence:
    - Does this image show what the question asks about? Reply Yes or No.
    - Is it this one? Reply Yes or No.
    - Is the thing in the question visible in this image? Reply Yes or No.
    - Look at this image only. Is it here? Reply Yes or No.
    - Does this image count? Reply Yes only if you clearly see it, and otherwise No.
  notes_heading:
    - Notes on the images, which may hold mistakes.
    - "What the images show:"
    - Checked descriptions follow.
    - Where these notes and the images differ, trust the images.
sentences:
  system:
    - You are a careful observer.
    - You read images the way a specialist does.
    - You report what is visible and nothing else.
    - You are sitting an exam in which one option is right.
    - You compare related images before you conclude.
    - You distrust your first impression until it is checked.
    - You are brief and exact.
    - You notice small details that others miss.
  instructions:
    - Look at every image before you choose.
    - Compare the images with one another.
    - Mind the order in which the images are shown.
    - Rule out any option that an image contradicts.
    - Choose the option that fits all the images, not just one.
    - Rely on what you can see, not on what is usual.
    - The order of the options carries no information.
    - A longer option is not more likely to be right.
    - Check sides, sizes and positions.
    - Read each option to its end.
    - Watch for negations in the question.
    - Find the one detail in which the options differ, and look for it.
    - Give most weight to the clearest image.
    - Note colours, shapes and edges.
    - If two options seem right, take the one that claims less.
    - Commit to a single letter.
  text_instructions:
    - Look at every image before you answer.
    - Compare the images with one another.
    - Mind the order in which the images are shown.
    - Rely on what you can see, not on what is usual.
    - Check sides, sizes and positions.
    - Name only what is visible.
    - Give no explanation.
    - Be as specific as the images allow.
  verify_instructions:
    - Check the proposed answer against every image.
    - Say No if any part of it is wrong.
    - Look for evidence against it first.
    - Most proposed answers are wrong.
    - Rely on what you can see, not on what is usual.
  think_instructions:
    - Take the images one at a time.
    - Say what changes from one image to the next.
    - Name the detail that decides the question.
    - Weigh the evidence for and against each possible answer.
    - Keep it short.
    - Check your conclusion against the images once more.
  read_frames:
    - Work out what each image shows and from which side.
    - Scan each image from the centre outwards.
    - Look for anything asymmetric.
    - Judge each image alone at first.
    - Tell real findings from artefacts.
  read_sequence:
    - Decide whether the images differ in time, place or technique.
    - Follow each finding from the first image to the last.
    - Note what stays the same throughout.
    - Let later images correct your reading of earlier ones.
  compare_options:
    - Split each option into its claims and test them one by one.
    - Drop an option as soon as one of its claims fails.
    - Set the two likeliest options side by side.
    - Ask what the images would show if each option were true.
  conclude:
    - Take the option with the least evidence against it.
    - Check your choice once more against the images.
    - Prefer direct evidence to inference.
    - Do not let the position of an option sway you.
  draft_instructions:
    - Name the main finding first.
    - Give the colour, size and position of what you see.
    - Copy out any text or label.
    - Say what kind of image this is.
    - Mention anything unusual.
    - Describe, and do not interpret.
    - Count whatever can be counted.
    - Say what is normal as well as what is not.
    - Leave out what you are unsure of.
  check_instructions:
    - Test each sentence on its own.
    - Drop any claim that you cannot point to.
    - Look again at sides, counts and colours.
    - Add anything plain that the draft missed.
    - Leave right sentences as they are.
