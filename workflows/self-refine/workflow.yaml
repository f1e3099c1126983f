# yaml-language-server: $schema=../../schemas/workflow.json
name: self-refine
description: Summarises an email, checks its own draft against stated criteria, and fixes it.
inputs:
  mail:
    type: string
    default: >-
      Hello, our order 4471 of 200 desk lamps was due on 2 May and has not arrived. Our office opens on 12 May.
      Please confirm a delivery date by tomorrow noon, or we will cancel. Regards, Facilities
  criteria:
    type: string[]
    default: [says what the sender wants, keeps every date and number, adds nothing, has at most 50 words]
budget: {model_calls: 12, time: 10m}
nodes:
  refine:
    loop:
      max: 3
      until: not check.faults
      best: 0 - check.faults | length
      nodes:
        summary:
          history: writer
          system: You summarise mails, in the language of the mail. Reply with the summary alone.
          prompt: |-
            {% if previous %}Fix these faults in your summary: {{ previous.check.faults | join("; ") }}
            {%- else %}Summarise this mail. A good summary {{ inputs.criteria | join(", ") }}.

            {{ inputs.mail }}{% endif %}
        check:
          system: Check a summary against each criterion. List only real faults, each with its fix; none if it is good.
          prompt: |-
            The criteria: {{ inputs.criteria | join("; ") }}
            The mail: {{ inputs.mail }}
            The summary ({{ summary | wordcount }} words): {{ summary }}
          returns:
            faults: {type: array, items: string, maxItems: 4}
      output: {summary: "{{ summary }}", open_faults: "{{ check.faults }}"}
