# yaml-language-server: $schema=../../schemas/tests.json
cases:
  the last revision is the result:
    replies:
      draft: snow 1
      critique: [more cold, less rhyme]
      revision: [snow 2, snow 3]
    expect:
      output: snow 3
      prompts: {critique: [snow 1, snow 2], revision: [more cold, less rhyme]}
  a later request in the thread builds on the song:
    continues: true
    inputs: {request: Make it sadder., revisions: 1}
    replies: {draft: sad 1, critique: slower, revision: sad 2}
    expect:
      output: sad 2
      prompts: {draft: [snow 3, Make it sadder.]}
  a budget keeps the last finished revision:
    budget: {model_calls: 4}
    replies: {draft: snow 1, critique: [more cold, less rhyme], revision: snow 2}
    expect: {status: limit, output: snow 2}
  a model that is down fails the run:
    replies: {draft: {fails: the server is down}}
    expect: {status: failed, error: the server is down}
