# yaml-language-server: $schema=../../schemas/workflow.json
name: planner-worker
description: A planner splits the task, ReAct workers run in parallel, and a final node combines their results.
inputs:
  task: {type: string, default: "Find a venue and lunch for a one-day workshop of 30 people, and work out the cost."}
budget: {model_calls: 24, time: 10m}
tools:
  search: {builtin: web_search, with: {offline: ./docs, max_results: 3}}
nodes:
  plan:
    system: >-
      Split the task into at most 4 research jobs, in the language of the task. They are done at the same time by
      workers who see nothing else, so each job has to be complete in itself and independent of the others.
    prompt: "{{ inputs.task }}"
    returns:
      jobs: {type: array, items: string, minItems: 1, maxItems: 4}
  findings:
    for_each:
      over: plan.jobs
      as: job
      on_item_error: skip
      nodes:
        worker:
          system: Do this one job by searching. Report the facts that you found with their sources, or that you found none.
          prompt: "{{ job }}"
          tools: [search]
          max_steps: 4
      output: {job: "{{ job }}", finding: "{{ worker }}"}
  all_failed: {if: not findings, fail: "Every worker failed: {{ meta.findings.errors[0].error }}"}
  result:
    system: Do the task from the workers' findings alone, in the language of the task. Say what is still unknown.
    prompt: |-
      The task: {{ inputs.task }}
      The findings: {{ findings }}
      {%- for failure in meta.findings.errors %}
      This job was not done: {{ failure.item }}
      {%- endfor %}
