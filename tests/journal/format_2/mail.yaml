name: mail
inputs: {text: string}
budget: {model_calls: 5}
tools:
  pay: {python: ./shop.py:pay, approval: allow, ask_if: args.to == 'bo', only_if: args.amount < 10}
nodes:
  summary: {prompt: "Summarize: {{ inputs.text }}"}
  fees: {for_each: {over: [ann, bo], nodes: {fee: {tool: pay, args: {to: "{{ item }}"}}}}}
  last: {prompt: "{{ inputs.text }} {{ summary }} {{ fees }}"}
