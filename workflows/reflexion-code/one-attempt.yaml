# yaml-language-server: $schema=../../schemas/workflow.json
description: The baseline for eval.yaml. It asks for the code once, with the first-round prompt of workflow.yaml.
inputs: {task: string}
budget: {model_calls: 1, time: 15m}
nodes:
  reply:
    system: Write the whole function, with its signature and imports, in one Python code block.
    examples:
      - user: "def add(a: int, b: int) -> int:\n    \"\"\"Return the sum.\"\"\""
        assistant: "```python\ndef add(a: int, b: int) -> int:\n    return a + b\n```"
    prompt: "{{ inputs.task }}"
output: {code: "{{ reply | python_definitions }}"}
