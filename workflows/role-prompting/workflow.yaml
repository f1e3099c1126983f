# yaml-language-server: $schema=../../schemas/workflow.json
name: role-prompting
description: The same question asked plainly, with a persona, and with a persona plus step-by-step reasoning.
inputs:
  question: {type: string, default: "A pen and a pad cost $11 together. The pad costs $10 more than the pen. What does the pen cost?"}
  persona: {type: string, default: a patient mathematics teacher who checks every result}
  only: {enum: [all, plain, persona, reasoned], default: all, description: Which variant to run}
budget: {model_calls: 9, time: 5m}
prompts:
  brief: Give a short answer, in the language of the question.
nodes:
  plain:
    if: inputs.only in ["all", "plain"]
    system: "{{ prompts.brief }}"
    prompt: "{{ inputs.question }}"
    returns: {answer: string}
  persona:
    if: inputs.only in ["all", "persona"]
    system: "You are {{ inputs.persona }}. {{ prompts.brief }}"
    prompt: "{{ inputs.question }}"
    returns: {answer: string}
  reasoned:
    if: inputs.only in ["all", "reasoned"]
    system: "You are {{ inputs.persona }}. First reason step by step. {{ prompts.brief }}"
    prompt: "{{ inputs.question }}"
    returns: {reasoning: string, answer: string}
output:
  plain: "{{ plain.answer | default(null) }}"
  persona: "{{ persona.answer | default(null) }}"
  persona_with_reasoning: "{{ reasoned.answer | default(null) }}"
