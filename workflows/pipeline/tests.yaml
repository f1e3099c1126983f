# yaml-language-server: $schema=../../schemas/tests.json
cases:
  formats the summary and the tasks:
    inputs: {notes: 출시를 3월 17일로 미룬다. 백엔드 팀이 금요일까지 테스트를 고친다.}
    replies:
      facts:
        decisions: [출시 연기]
        tasks: [{owner: 백엔드 팀, task: 테스트 수정, due: 금요일}, {owner: 마케팅, task: 공지, due: ""}]
      summary: 출시가 미뤄졌다.
    expect:
      output: |-
        출시가 미뤄졌다.

        - [ ] 백엔드 팀: 테스트 수정 (금요일)
        - [ ] 마케팅: 공지
      prompts: {summary: 출시 연기}
  a budget stops the chain:
    budget: {model_calls: 1}
    replies: {facts: {decisions: [], tasks: []}}
    expect: {status: limit, output: null}
  a reply that never matches the schema fails the run:
    replies: {facts: [no idea, still none, {decisions: []}]}
    expect: {status: failed, error: "`tasks` is missing"}
