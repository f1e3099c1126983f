# yaml-language-server: $schema=../../schemas/workflow.json
name: reflexion-code
description: Writes unit tests and then code, runs them in a sandbox, reflects on what failed, and tries again.
inputs:
  task:
    type: string
    description: A Python function's signature and docstring
    default: |
      def count_vowels(text: str) -> int:
          """Return how many of the letters a, e, i, o, u are in text, in either case."""
  rounds: {type: integer, default: 3, minimum: 1, maximum: 10}
budget: {model_calls: 22, time: 15m}
tools:
  run_tests: {builtin: run_tests, with: {seconds: 5}}
nodes:
  tests:
    system: Write up to 6 one-line asserts for the function, edge cases included. Assert only what its docstring settles.
    examples:
      - user: "def add(a: int, b: int) -> int:\n    \"\"\"Return the sum.\"\"\""
        assistant: {asserts: ["assert add(1, 2) == 3", "assert add(-4, 4) == 0"]}
    prompt: "{{ inputs.task }}"
    returns:
      asserts: {type: array, items: {type: string, pattern: "^assert "}, minItems: 1, maxItems: 6}
  solve:
    loop:
      max: "{{ inputs.rounds }}"
      until: report.passed
      best: report.passes
      nodes:
        reply:
          system: Write the whole function, with its signature and imports, in one Python code block.
          examples:
            - user: "def add(a: int, b: int) -> int:\n    \"\"\"Return the sum.\"\"\""
              assistant: "```python\ndef add(a: int, b: int) -> int:\n    return a + b\n```"
          prompt: |-
            {{ inputs.task }}
            {%- if previous %}
            Your last attempt:
            {{ previous.code }}
            Your reflections so far: {{ rounds | map(attribute="reflection") | join(" ") }}
            {%- endif %}
        code: {value: "{{ reply | python_definitions }}"}
        report: {tool: run_tests, args: {code: "{{ code }}", tests: "{{ tests.asserts }}"}}
        reflection:
          if: not report.passed and round < inputs.rounds
          system: >-
            Compare expected with actual. Say in two sentences, in the language of the docstring, why the code is wrong
            and what to change; or say that a test contradicts the docstring. Write no code.
          prompt: |-
            {{ inputs.task }}
            The code:
            {{ code }}
            The failed tests: {{ report.results | rejectattr("passed") }}
      output: {code: "{{ code }}", passed: "{{ report.passed }}", tests: "{{ report.results }}"}
