# yaml-language-server: $schema=../../schemas/workflow.json
name: evaluator-optimizer
description: A generator, a scoring evaluator, and a reflector whose lessons feed later rounds; returns the best round.
inputs:
  task: {type: string, default: Explain to a ten-year-old in three sentences why the sky is blue.}
  pass_mark: {type: number, default: 0.8, minimum: 0, maximum: 1}
  rounds: {type: integer, default: 3, minimum: 1, maximum: 10}
budget: {model_calls: 40, time: 15m}
nodes:
  optimise:
    loop:
      max: "{{ inputs.rounds }}"
      until: review.score >= inputs.pass_mark
      best: review.score
      nodes:
        attempt:
          system: Do the task as well as you can, in its language. Reply with the result alone.
          prompt: |-
            {{ inputs.task }}
            {%- for earlier in rounds if earlier.lesson is defined %}
            A lesson from an earlier attempt: {{ earlier.lesson }}
            {%- endfor %}
        review:
          system: >-
            You are a strict evaluator. First say what is wrong or missing, in the language of the task. Then score:
            1 meets every demand of the task, 0.8 has only small flaws, 0.5 misses a demand, 0 is off the task.
          prompt: |-
            The task: {{ inputs.task }}
            The attempt: {{ attempt }}
          returns:
            feedback: string
            score: {type: number, minimum: 0, maximum: 1}
        lesson:
          if: review.score < inputs.pass_mark and round < inputs.rounds
          system: Turn feedback into one concrete instruction for the next attempt. Reply with that one sentence.
          prompt: |-
            The task: {{ inputs.task }}
            The attempt: {{ attempt }}
            The feedback: {{ review.feedback }}
      output: {answer: "{{ attempt }}", score: "{{ review.score }}", passed: "{{ review.score >= inputs.pass_mark }}"}
