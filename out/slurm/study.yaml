data:
  path: items.jsonl
answerer:
  model: simulated
split:
  random: true
strategies:
- use:
    rule: fixed
    metadata: []
    system: You answer multiple-choice questions about images.
    caption: 'Image {n}:'
    instructions: Reply with the letter of the best option.
    prefix: 'Answer:'
  name: fixed
  mini: 256
seeds:
- 0
budgets:
- 4
search:
  islands: 2
name: study
folder: /tmp/pytest-of-root/pytest-31/test_the_status_after_a_failed0/it's a $(study) 5%a
