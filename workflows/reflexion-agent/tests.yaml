# yaml-language-server: $schema=../../schemas/tests.json
cases:
  a failed trial teaches the next:
    replies:
      actor:
        - {calls: {search: {query: Port Averil}}}
        - It is 1871 metres high.
        - {calls: {search: {query: Korrow summit}}}
        - "2,310 metres."
      verdict: [{why: that is a year, correct: false}, {why: proven, correct: true}]
      reflection: Follow each link of the question.
    expect:
      output: {answer: "2,310 metres.", verified: true}
      prompts: {reflection: [lighthouse was built in 1871, that is a year]}
      that: "'Follow each link' in sent.actor[2] and 'Follow each link' not in sent.actor[0]"
  the lesson is there in a later run:
    continues: true
    replies: {actor: It is 2310 metres., verdict: {why: proven, correct: true}}
    expect:
      prompts: {actor: Follow each link of the question.}
  after the last trial the answer is marked as unverified:
    inputs: {trials: 1}
    replies: {actor: No idea., verdict: {why: no answer, correct: false}, reflection: Search first.}
    expect:
      output: {answer: No idea., verified: false}
      meta: {solve: {stopped: max}}
  an evaluator that is down fails the run, and no lesson is kept:
    replies: {actor: No idea., verdict: {fails: the server is down}}
    expect: {status: failed, calls: [recall]}
