inputs: {count: integer}
budget: {model_calls: 100000}
nodes:
  texts:
    for_each:
      over: range(inputs.count) | list
      max: "{{ inputs.count }}"
      concurrency: 200
      nodes:
        text: {prompt: "Describe item {{ item }}."}
output: "{{ texts | join(' ') }}"
