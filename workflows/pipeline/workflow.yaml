# yaml-language-server: $schema=../../schemas/workflow.json
name: pipeline
description: A fixed chain that extracts, summarises and formats, for tasks that need no agent.
inputs:
  notes:
    type: string
    description: The notes of a meeting
    default: >-
      We agreed to move the launch from 3 March to 17 March, because the payment tests still fail.
      The backend team will fix the tests by Friday. Marketing will rewrite the announcement by 10 March.
budget: {model_calls: 4, time: 5m}
types:
  Task: {fields: {owner: string, task: string, due: string}}
nodes:
  facts:
    system: Extract only what the notes state, in their language. Where a task has no date, leave `due` empty.
    prompt: "{{ inputs.notes }}"
    returns:
      decisions: {type: array, items: string, maxItems: 10}
      tasks: {type: array, items: Task, maxItems: 10}
  summary:
    system: Summarise a meeting in at most two sentences for someone who missed it, in the language of its notes.
    prompt: |-
      The notes: {{ inputs.notes }}
      The decisions: {{ facts.decisions }}
  minutes:
    value: |-
      {{ summary | trim }}
      {% for task in facts.tasks %}
      - [ ] {{ task.owner }}: {{ task.task }}{% if task.due %} ({{ task.due }}){% endif %}
      {%- endfor %}
