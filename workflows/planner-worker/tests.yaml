# yaml-language-server: $schema=../../schemas/tests.json
x-plan: &plan {jobs: [Find a venue., Find lunch.]}
cases:
  the workers' findings are joined:
    replies:
      plan: *plan
      findings[0]/worker: [{calls: {search: {query: seats}}}, The Old Mill is $550.]
      findings[1]/worker: [{calls: {search: {query: lunch}}}, Lunch is $18 each.]
      result: It costs $1,090.
    expect:
      output: It costs $1,090.
      prompts: {worker: [seats 35 people, Green Fork], result: [The Old Mill is $550., Lunch is $18 each.]}
  a failed worker is named, and the others' work is used:
    replies:
      plan: *plan
      findings[0]/worker: The Old Mill is $550.
      findings[1]/worker: {fails: the server is down}
      result: The venue is $550; lunch is unknown.
    expect:
      prompts: {result: "This job was not done: Find lunch."}
  with no finding there is no answer:
    replies: {plan: *plan, worker: [{fails: the server is down}, {fails: the server is down}]}
    expect: {status: failed, error: Every worker failed}
  a budget stops the workers:
    budget: {model_calls: 2}
    replies: {plan: *plan, worker: The Old Mill is $550.}
    expect: {status: limit}
