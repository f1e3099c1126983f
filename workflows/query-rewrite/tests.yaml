# yaml-language-server: $schema=../../schemas/tests.json
cases:
  a rewritten query finds the answer:
    inputs: {question: Do holidays vanish?}
    replies:
      rewrite: {query: unused annual leave}
      grade: {missing: "", enough: true}
      answer: Up to five days carry over (handbook.md).
    expect:
      output: Up to five days carry over (handbook.md).
      calls: [{search: {query: Do holidays vanish?}}, {search: {query: unused annual leave}}]
      prompts: {rewrite: nothing was found, answer: five unused days}
  it gives up after three searches, and does not invent an answer:
    inputs: {question: How much annual leave do interns get?}
    replies:
      grade: [&miss {missing: nothing on interns, enough: false}, *miss, *miss]
      rewrite: [{query: intern leave}, {query: trainee leave}]
    expect:
      status: failed
      error: Three searches found nothing
      calls: [search, search, search]
  a budget stops it:
    inputs: {question: How much annual leave do interns get?}
    budget: {model_calls: 1}
    replies: {grade: *miss}
    expect: {status: limit, output: null}
