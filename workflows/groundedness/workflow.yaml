# yaml-language-server: $schema=../../schemas/workflow.json
name: groundedness
description: Answers from documents, checks each claim against them, and fixes or drops unsupported claims.
inputs:
  question: {type: string, default: "How long is the warranty on the battery, and what do I need for a claim?"}
budget: {model_calls: 40, time: 10m}
tools:
  search: {builtin: search_docs, with: {folder: ./docs, max_results: 3}}
nodes:
  passages: {tool: search, args: {query: "{{ inputs.question }}"}}
  nothing_found: {if: not passages, fail: "The documents say nothing on: {{ inputs.question }}"}
  ground:
    loop:
      max: 2
      until: checks | rejectattr("supported") | length == 0
      nodes:
        draft:
          history: writer
          system: Answer from the passages alone, in the language of the question, as short sentences of one claim each.
          prompt: |-
            {% if previous %}The passages do not support these claims. Fix or drop them, and give the whole answer again:
            {{ previous.checks | rejectattr("supported") | map(attribute="claim") }}
            {%- else %}The passages: {{ passages }}
            The question: {{ inputs.question }}{% endif %}
          returns:
            claims: {type: array, items: string, minItems: 1, maxItems: 5}
        checks:
          for_each:
            over: draft.claims
            as: claim
            nodes:
              verdict:
                system: A claim is supported only if a passage states it. Quote that sentence exactly, or nothing.
                prompt: |-
                  The passages: {{ passages | map(attribute="text") | join("\n") }}
                  The claim: {{ claim }}
                returns: {quote: string, supported: boolean}
              # Do not trust the judge's verdict alone: its quote must appear in a passage.
              sources:
                value: >-
                  {{ passages | selectattr("text", "holding", verdict.quote) | map(attribute="source") | unique }}
            output: {claim: "{{ claim }}", supported: "{{ verdict.supported and sources != [] }}", sources: "{{ sources }}"}
      output: "{{ checks }}"
  kept: {value: "{{ ground | selectattr('supported') }}"}
  unsupported: {if: not kept, fail: No claim of the answer is supported by the documents.}
output:
  answer: "{{ kept | map(attribute='claim') | join(' ') }}"
  sources: "{{ kept | map(attribute='sources') | flatten | unique }}"
  dropped: "{{ ground | rejectattr('supported') | map(attribute='claim') }}"
