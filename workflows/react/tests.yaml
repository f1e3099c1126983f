# yaml-language-server: $schema=../../schemas/tests.json
cases:
  looks up, searches, answers:
    replies:
      answer:
        - {calls: {price: {product: Trail Band 3}}, reason: Our price first.}
        - {calls: {search: {query: Trail Band 3 price}}}
        - It is $59, below most other shops.
    expect:
      output: It is $59, below most other shops.
      calls: [price, search]
      prompts: {answer: [costs $59 in our shop, $64 at Northway Sports]}
  the fifth step must answer:
    replies:
      answer:
        - {calls: {search: {query: band}}}
        - {calls: {search: {query: watch}}}
        - {calls: {search: {query: buds}}}
        - {calls: {search: {query: tracker}}}
        - This is what I found.
    expect:
      meta: {answer: {stopped: max}}
  a tool's error goes back to the model:
    replies:
      answer: [{calls: {price: {product: Pebble Buds}}}, I cannot look that up now.]
    tools: {price: {error: the catalogue is down}}
    expect:
      prompts: {answer: the catalogue is down}
