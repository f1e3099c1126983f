# yaml-language-server: $schema=../../schemas/tests.json
x-draft: &draft {answer: They work., missing: evidence, superfluous: "", queries: [frost, gas price]}
cases:
  the references are the sources that were found and cited:
    replies:
      draft: *draft
      revision: {<<: *draft, answer: "Frost lowers the COP [1]. Costs depend on prices [2].", complete: true}
    expect:
      output: |-
        Frost lowers the COP [1]. Costs depend on prices [2].

        [1] Heat pumps in cold weather (heat-pumps.md)
        [2] What running costs depend on (heat-pumps.md)
      that: calls | map(attribute="args.query") | sort == ["frost", "gas price"]
  a citation of a source that was never found goes back to the model:
    replies:
      draft: *draft
      revision:
        - {<<: *draft, answer: "They work [1, 7].", complete: true}
        - {<<: *draft, answer: "They work [1].", complete: true}
    expect:
      prompts: {revision: use only the numbers 1 to 2}
      that: "'[7]' not in output"
  it stops at the last round:
    inputs: {rounds: 2}
    replies:
      draft: *draft
      revision: [&unfinished {<<: *draft, answer: "They work [1].", complete: false}, *unfinished]
    expect:
      meta: {research: {stopped: max, rounds: 2}}
  with no source it fails, and cites nothing:
    replies: {draft: *draft}
    tools: {search: [{error: the provider is down}, {error: the provider is down}]}
    expect: {status: failed, error: No search found a source}
