# yaml-language-server: $schema=../../schemas/tests.json
cases:
  lessons feed the next round until it passes:
    replies:
      attempt: [first, second]
      review: [{feedback: too hard, score: 0.4}, {feedback: fine, score: 0.9}]
      lesson: Use short words.
    expect:
      output: {answer: second, score: 0.9, passed: true}
      that: ["'Use short words.' in sent.attempt[1]", "'Use short words.' not in sent.attempt[0]"]
  at the limit it returns the best round, marked as not passed:
    replies:
      attempt: [first, second, third]
      review: [{feedback: a, score: 0.4}, {feedback: b, score: 0.7}, {feedback: c, score: 0.5}]
      lesson: [one, two]
    expect:
      output: {answer: second, score: 0.7, passed: false}
      meta: {optimise: {stopped: max, kept: 2}}
  a score out of range goes back to the evaluator, and then fails the run:
    replies:
      attempt: first
      review: [{feedback: a, score: 8}, {feedback: a, score: 8}, {feedback: a, score: 8}]
    expect: {status: failed, error: greater than the maximum}
