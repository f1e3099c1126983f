budget: {model_calls: 9}
tools:
  pay: {python: ./till.py:pay, approval: allow, ask_if: args.amount > 10}
nodes:
  plan:
    loop: {max: 2, best: draft.score, nodes: {draft: {prompt: "계획 {{ round }}", returns: {score: integer}}}}
  broken: {prompt: refused, after: plan, on_error: continue}
  gate: {ask: "Go on with {{ plan.score }}?", choices: [yes, no]}
  agent: {prompt: Settle up., tools: [pay]}
output: ["{{ plan.score }}", "{{ meta.broken.status }}", "{{ gate }}", "{{ agent }}"]
