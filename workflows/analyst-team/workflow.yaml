# yaml-language-server: $schema=../../schemas/workflow.json
name: analyst-team
description: A planner, a retriever, five analysts in parallel, an evaluator and a reporter, under a time budget.
inputs:
  company: {type: string, default: Brightwell Batteries}
  question: {type: string, default: "What are the prospects and the risks for the next year?"}
  chart: {type: file, default: null, description: An image of the price chart (needs a model that reads images)}
budget: {model_calls: 12, time: 10m}
prompts:
  analyst: >-
    You analyse {{ field }} of {{ inputs.company }} for this question: {{ inputs.question }}
    From the material alone, and in the language of the question, give up to three findings, each with its figure and
    its source. Where the material does not cover your field, say so.
tools:
  search: {builtin: web_search, with: {offline: ./docs, max_results: 4}}
  prices: {python: ./market.py:prices, risk: read}
# An analyst who fails or times out is left out, and the report says so.
x-analyst: &analyst {prompt: "{{ material }}", budget: {time: 4m}, on_error: continue}
nodes:
  plan:
    system: Write one search query each on the company, its news, its financial results and the economy around it.
    prompt: "{{ inputs.company }}: {{ inputs.question }}"
    returns:
      queries: {type: array, items: {type: string, minLength: 1}, minItems: 1, maxItems: 4}
  found:
    for_each: {over: plan.queries, nodes: {hits: {tool: search, args: {query: "{{ item }}"}}}}
  material: {value: "{{ found | flatten | unique(attribute='text') }}"}
  closes: {tool: prices, args: {company: "{{ inputs.company }}"}}
  company: {<<: *analyst, system: "{{ prompts.analyst(field='the business and its competitors') }}"}
  news: {<<: *analyst, system: "{{ prompts.analyst(field='the recent news') }}"}
  finance: {<<: *analyst, system: "{{ prompts.analyst(field='the financial results') }}"}
  macro: {<<: *analyst, system: "{{ prompts.analyst(field='the economic setting') }}"}
  price_chart:
    <<: *analyst
    system: "{{ prompts.analyst(field='the share price') }}"
    prompt: "The closing prices: {{ closes }}"
    attach: "{{ inputs.chart }}"
  views:
    value:
      company: "{{ company | default(null) }}"
      news: "{{ news | default(null) }}"
      finance: "{{ finance | default(null) }}"
      macro: "{{ macro | default(null) }}"
      price_chart: "{{ price_chart | default(null) }}"
  nobody: {if: not views.values() | select, fail: "No analyst gave a view: {{ meta.company.error }}"}
  review:
    system: Check the analysts' views against the material. Name contradictions, unsupported claims and gaps, briefly.
    prompt: "The material: {{ material }}\nThe prices: {{ closes }}\nThe views: {{ views }}"
  report:
    system: >-
      Write a report of at most 300 words, in the language of the question: the conclusion, the reasons, the risks.
      Leave out what the review found unsupported. A view that is null is missing: say so.
    prompt: "The question on {{ inputs.company }}: {{ inputs.question }}\nThe views: {{ views }}\nThe review: {{ review }}"
