# yaml-language-server: $schema=../../schemas/suite.json
name: Does a persona help with word problems?
data: {python: ./problems.py:problems}
hidden: [answer]
variants:
  plain: {inputs: {only: plain}}
  persona: {inputs: {only: persona}}
  persona with reasoning: {inputs: {only: reasoned}}
scorers:
  right: {python: ./problems.py:is_right}
budget: {model_calls: 1000}
