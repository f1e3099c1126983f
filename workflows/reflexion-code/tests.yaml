# yaml-language-server: $schema=../../schemas/tests.json
x-tests: &tests {asserts: ["assert count_vowels('sea') == 2", "assert count_vowels('OK') == 1"]}
x-lower-only: &lower_only "```python\ndef count_vowels(text):\n    return len([c for c in text if c in 'aeiou'])\n```"
cases:
  a failed test leads to a reflection and a fix:
    replies:
      tests: *tests
      reply:
        - *lower_only
        - "Here it is:\n```python\ndef count_vowels(text):\n    return len([c for c in text.lower() if c in 'aeiou'])\n```"
      reflection: Capitals are not counted.
    expect:
      meta: {solve: {stopped: until, rounds: 2}}
      prompts: {reflection: '"expected": "1", "actual": "0"', reply: Capitals are not counted.}
      that: [output.passed, output.code.startswith("def count_vowels")]
  at the limit it returns the attempt that passed most tests:
    inputs: {rounds: 2}
    replies:
      tests: *tests
      reply: [*lower_only, "def count_vowels(text):\n    return -1"]
      reflection: Capitals are not counted.
    expect:
      meta: {solve: {stopped: max, kept: 1}}
      that: not output.passed
  code that does not run counts as failed:
    inputs: {rounds: 1}
    replies: {tests: *tests, reply: "def count_vowels(:"}
    expect:
      that: [not output.passed, "'SyntaxError' in output.tests[0].error"]
