# yaml-language-server: $schema=../../schemas/workflow.json
name: reflexion-research
description: Drafts, critiques itself, searches, and revises with citations that are checked against the sources found.
inputs:
  question: {type: string, default: "Do heat pumps work in cold weather, and are they cheaper to run than gas?"}
  rounds: {type: integer, default: 3, minimum: 1, maximum: 5}
budget: {model_calls: 18, tool_calls: 15, time: 15m}
types:
  Draft:
    fields:
      answer: string
      missing: string
      superfluous: string
      queries: {type: array, items: {type: string, minLength: 1}, minItems: 1, maxItems: 3}
  Revision: {extends: Draft, fields: {complete: boolean}}
prompts:
  researcher: >-
    You are an expert researcher. {{ step }} Write at most 200 words, in the language of the question.
    Then critique your answer severely: say what is missing and what is superfluous.
    Then give 1 to 3 search queries that would improve it.
tools:
  search: {builtin: web_search, with: {offline: ./docs, max_results: 3}}
nodes:
  draft: {system: "{{ prompts.researcher(step='Answer the question.') }}", prompt: "{{ inputs.question }}", returns: Draft}
  research:
    loop:
      max: "{{ inputs.rounds }}"
      until: revision.complete
      nodes:
        last: {value: "{{ previous.revision if previous else draft }}"}
        found:
          for_each: {over: last.queries, on_item_error: skip, nodes: {hits: {tool: search, args: {query: "{{ item }}"}}}}
        sources: {value: "{{ (previous.sources | default([]) + found | flatten) | unique(attribute='text') }}"}
        no_sources: {if: not sources, fail: "No search found a source for: {{ last.queries | join('; ') }}"}
        revision:
          system: >-
            {{ prompts.researcher(step="Revise your answer from the numbered sources, and cite each fact as [1].") }}
            Set `complete` once nothing important is missing.
          prompt: |-
            The question: {{ inputs.question }}
            Your last answer and critique: {{ last }}
            {% for source in sources %}
            [{{ loop.index }}] {{ source.title }}: {{ source.text }}
            {%- endfor %}
          returns: Revision
          check:
            - {that: result.answer | wordcount <= 200, else: The answer has more than 200 words.}
            - that: result.answer | citations and result.answer | citations | reject("in", range(1, sources | length + 1)) == []
              else: "Cite the sources in the answer, as [1], and use only the numbers 1 to {{ sources | length }}."
      output: |-
        {{ revision.answer }}
        {% for number in revision.answer | citations %}
        [{{ number }}] {{ sources[number - 1].title }} ({{ sources[number - 1].source }})
        {%- endfor %}
