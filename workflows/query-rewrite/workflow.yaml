# yaml-language-server: $schema=../../schemas/workflow.json
name: query-rewrite
description: Searches, grades the passages, rewrites the query if they do not answer it, and fails rather than guess.
inputs:
  question: {type: string, default: "Can I keep the holidays that I did not take?"}
budget: {model_calls: 16, time: 10m}
tools:
  search: {builtin: search_docs, with: {folder: ./docs, max_results: 3}}
nodes:
  query: {value: "{{ rewrite.query | default(inputs.question) }}"}
  passages: {tool: search, args: {query: "{{ query }}"}}
  grade:
    if: passages
    system: Say whether the passages are enough to answer the question, and if not, what is missing.
    prompt: |-
      The question: {{ inputs.question }}
      The passages: {{ passages }}
    returns: {missing: string, enough: boolean}
  decide:
    value: "{{ grade.enough | default(false) }}"
    next:
      - {when: decide, to: answer}
      - {to: rewrite, max: 2}
      - {to: give_up}
  rewrite:
    history: searcher
    system: Write a better keyword query. Use the words that a document would use, and none of your earlier queries.
    prompt: |-
      The question: {{ inputs.question }}
      The query "{{ query }}" missed: {{ grade.missing | default("nothing was found") }}
    returns:
      query: {type: string, minLength: 1}
    next: [{to: query, max: 2}, {to: give_up}]
  answer:
    system: Answer from the passages alone, in the language of the question, and name their sources.
    prompt: |-
      The passages: {{ passages }}
      The question: {{ inputs.question }}
    next: end
  give_up:
    fail: "Three searches found nothing that answers: {{ inputs.question }}"
