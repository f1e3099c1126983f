inputs: {count: integer}
budget: {model_calls: 100000}
nodes:
  chain:
    loop:
      max: "{{ inputs.count }}"
      nodes:
        step: {prompt: "Go on from {{ previous.step if previous else 'start' }}."}
