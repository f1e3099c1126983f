# yaml-language-server: $schema=../../schemas/workflow.json
name: react
description: Looks up a product's price, compares it with other shops, and answers within 5 steps.
inputs:
  question: {type: string, default: "How much is the Trail Band 3, and is that a good price?"}
budget: {model_calls: 5, tool_calls: 10, time: 5m}
tools:
  price: {python: ./shop.py:price, risk: read}
  search:
    builtin: web_search
    description: Search for what other shops charge for a product.
    with: {offline: ./market, max_results: 3}
nodes:
  answer:
    system: >-
      You advise a shop's customers. First look up our price, then search for what others charge, then answer
      in two sentences, in the language of the question. State only prices that a tool gave you.
    prompt: "{{ inputs.question }}"
    tools: [price, search]
    max_steps: 5
