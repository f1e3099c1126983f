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
  a restated signature and a usage example are left out:
    replies:
      tests: *tests
      reply: |
        The signature:
        ```python
        def count_vowels(text: str) -> int:
        ```
        The function:
        ```python
        def count_vowels(text):
            return len([c for c in text.lower() if c in 'aeiou'])
        ```
        Use it like this:
        ```python
        from vowels import count_vowels
        count_vowels(input())
        ```
    expect:
      meta: {solve: {stopped: until, rounds: 1}}
      that: [output.passed, "'input' not in output.code"]
  the model's own asserts and prints are left out:
    replies:
      tests: *tests
      reply: |
        ```python
        def count_vowels(text):
            return len([c for c in text.lower() if c in 'aeiou'])

        assert count_vowels('hello') == 3
        print(count_vowels(None))
        ```
    expect:
      meta: {solve: {stopped: until, rounds: 1}}
      that: [output.passed, "'assert' not in output.code"]
