# yaml-language-server: $schema=../../schemas/tests.json
x-team: &team
  plan: {queries: [Brightwell revenue, lithium]}
  company: Few customers.
  news: A recall.
  finance: Margins fell.
  macro: The subsidy ends.
  price_chart: It recovered.
x-down: &down {fails: the server is down}
cases:
  all five views reach the report:
    replies: {<<: *team, review: No gaps., report: Hold.}
    expect:
      output: Hold.
      prompts:
        finance: Revenue rose 18 per cent
        price_chart: '"October": 27.5'
        report: [Few customers., A recall., Margins fell., The subsidy ends., It recovered., No gaps.]
  an analyst who fails is left out:
    replies: {<<: *team, news: *down, review: News is missing., report: Hold.}
    expect:
      meta: {news: {status: failed}}
      prompts: {report: '"news": null'}
  with no view there is no report:
    replies: {<<: *team, company: *down, news: *down, finance: *down, macro: *down, price_chart: *down}
    expect: {status: failed, error: No analyst gave a view}
  it stops when the time budget runs out:
    budget: {time: 0}
    expect: {status: limit}
