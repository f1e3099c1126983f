inputs: {count: integer}
budget: {model_calls: 100000}
nodes:
  hello: {prompt: Say hello.}
