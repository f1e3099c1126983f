# yaml-language-server: $schema=../../schemas/tests.json
x-refund: &refund {calls: {refund: {order: 1001, amount: 30}}, reason: It arrived broken.}
cases:
  it reads freely, but only this customer's orders:
    replies:
      agent:
        - {calls: [orders, {search_policy: {query: damaged item refund}}], reason: Check first.}
        - Your lamp can be refunded.
    expect:
      prompts: {agent: [desk lamp, refunded in full]}
      that: "'armchair' not in sent.agent[1]"
  a refund waits for a person, whatever the flag:
    approve: destructive
    replies: {agent: *refund}
    expect: {status: paused, pending: [refund], calls: []}
  an approved refund is paid as the person edited it:
    replies: {agent: [*refund, I have refunded $25.]}
    decisions: {refund: {args: {order: 1001, amount: 25}}}
    tools: {refund: refunded $25 for order 1001}
    expect:
      calls: [{refund: {customer: c-17, order: 1001, amount: 25}}]
  a denial reaches the model with its note:
    replies: {agent: [*refund, Please send a photo first.]}
    decisions: {refund: {decision: deny, note: ask for a photo}}
    expect:
      calls: []
      prompts: {agent: ask for a photo}
  a refund above the limit is denied without asking:
    replies:
      agent: [{calls: {refund: {order: 1003, amount: 340}}, reason: They insist.}, I cannot refund that much.]
    expect: {calls: []}
  the flag allows a message, and the calendar change after it still waits:
    approve: write
    replies:
      agent:
        calls: [{send_message: {text: We will move it.}}, {move_delivery: {order: 1002, day: 2030-03-11}}]
        reason: They are away.
    tools: {send_message: sent}
    expect: {status: paused, pending: [move_delivery], calls: [send_message]}
  a budget stops the agent:
    budget: {tool_calls: 0}
    replies: {agent: {calls: orders, reason: Check first.}}
    expect: {status: limit, calls: []}
