# yaml-language-server: $schema=../../schemas/workflow.json
name: reflexion-agent
description: Reflexion (Shinn et al. 2023), with a ReAct actor, an evaluator, self-reflection, and lessons kept across runs.
inputs:
  question: {type: string, default: "How high is the mountain on which the river of Port Averil rises?"}
  trials: {type: integer, default: 3, minimum: 1, maximum: 5}
budget: {model_calls: 50, time: 15m}
tools:
  search: {builtin: web_search, with: {offline: ./docs, max_results: 2}}
  recall: {builtin: recall, with: {last: 3}}
  remember: {builtin: remember}
nodes:
  solve:
    loop:
      max: "{{ inputs.trials }}"
      until: verdict.correct
      on_limit: keep
      nodes:
        lessons: {tool: recall}
        actor:
          system: |-
            Answer by searching, one fact at a time. State only what a search showed, in the language of the question.
            {%- for lesson in lessons %}
            A lesson from a failed trial: {{ lesson }}
            {%- endfor %}
          prompt: "{{ inputs.question }}"
          tools: [search]
          max_steps: 6
        verdict:
          system: An answer is correct only if it answers the whole question and the search results prove each step.
          prompt: |-
            The question: {{ inputs.question }}
            The searches: {{ meta.actor.steps }}
            The answer: {{ actor }}
          returns: {why: string, correct: boolean}
          next: [{when: verdict.correct, to: end}]
        reflection:
          system: >-
            You failed a trial. Find the step at which it went wrong, and write one or two sentences of advice
            that would avoid that mistake, on other questions too.
          prompt: |-
            The question: {{ inputs.question }}
            Your searches: {{ meta.actor.steps }}
            Your answer: {{ actor }}
            Why it failed: {{ verdict.why }}
        keep: {tool: remember, args: {lesson: "{{ reflection }}"}}
      output: {answer: "{{ actor }}", verified: "{{ verdict.correct }}"}
