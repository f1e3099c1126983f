# yaml-language-server: $schema=../../schemas/tests.json
cases:
  fixes a problem and stops:
    replies:
      summary: [The lamps are late., Order 4471 is late; confirm by tomorrow noon.]
      check: [{faults: [the order number is missing]}, {faults: []}]
    expect:
      output: {summary: Order 4471 is late; confirm by tomorrow noon., open_faults: []}
      meta: {refine: {stopped: until, rounds: 2}}
      prompts: {summary: the order number is missing}
  at the limit it keeps the draft with the fewest problems, and lists them:
    replies:
      summary: [one, two, three]
      check: [{faults: [a, b]}, {faults: [a]}, {faults: [a, c]}]
    expect:
      output: {summary: two, open_faults: [a]}
      meta: {refine: {stopped: max, kept: 2}}
  a check that fails is not taken as a pass:
    replies: {summary: one, check: {fails: the server is down}}
    expect: {status: failed, error: the server is down}
