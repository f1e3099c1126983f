# yaml-language-server: $schema=../../schemas/tests.json
cases:
  only the persona and the reasoning differ:
    inputs: {question: What is 6 times 7?, persona: an accountant}
    replies:
      plain: {answer: "41"}
      persona: {answer: "42"}
      reasoned: {reasoning: six sevens, answer: forty-two}
    expect:
      output: {plain: "41", persona: "42", persona_with_reasoning: forty-two}
      prompts: {persona: You are an accountant., reasoned: [You are an accountant., step by step]}
      that: ["'accountant' not in sent.plain[0]", "'step by step' not in sent.persona[0]"]
  a budget too small for all three gives those that finished:
    budget: {model_calls: 2}
    replies: {plain: {answer: a}, persona: {answer: b}}
    expect: {status: limit, output: {plain: a, persona: b, persona_with_reasoning: null}}
  one failed variant fails the comparison:
    replies: {plain: {answer: a}, persona: {answer: b}, reasoned: {fails: the server is down}}
    expect: {status: failed, error: the server is down}
