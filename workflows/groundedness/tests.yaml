# yaml-language-server: $schema=../../schemas/tests.json
x-two-years: &two_years {quote: batteries of two years or 800 charges, supported: true}
x-no: &no {quote: "", supported: false}
cases:
  an unsupported claim is fixed:
    replies:
      draft: [{claims: [It lasts two years., Shipping is free.]}, {claims: [It lasts two years.]}]
      verdict: [*two_years, *no, *two_years]
    expect:
      output: {answer: It lasts two years., sources: [warranty.md], dropped: []}
      that: "'Shipping is free.' in sent.draft[1]"
  at the limit it is dropped, even if the judge invents a quote:
    replies:
      draft: [&both {claims: [It lasts two years., Shipping is free.]}, *both]
      verdict: [*two_years, *no, *two_years, {quote: Shipping is always free., supported: true}]
    expect:
      output: {answer: It lasts two years., sources: [warranty.md], dropped: [Shipping is free.]}
  it finds Korean documents:
    inputs: {question: 배터리는 보증이 얼마나 되나요?}
    replies:
      draft: {claims: [배터리는 2년입니다.]}
      verdict: {quote: 배터리는 2년 또는 충전 800회, supported: true}
    expect: {that: "output.sources == ['보증.md']"}
  with no passage it says so, and calls no model:
    inputs: {question: Who won the chess olympiad?}
    expect: {status: failed, error: The documents say nothing}
