# yaml-language-server: $schema=../../schemas/suite.json
# Requires `pip install human-eval` and bubblewrap.
name: Reflexion against one attempt, on HumanEval
data: {python: ./humaneval.py:problems}
hidden: [hidden_tests]
variants:
  one attempt: {workflow: ./one-attempt.yaml}
  reflexion: {workflow: ./workflow.yaml}
scorers:
  passes:
    tests:
      # The task may contain imports and helpers that the reply leaves out.
      code: "{{ inputs.task }}\n{{ output.code }}"
      tests: "{{ row.hidden_tests }}"
      sandbox: bubblewrap
budget: {model_calls: 2000}
