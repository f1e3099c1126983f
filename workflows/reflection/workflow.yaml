# yaml-language-server: $schema=../../schemas/workflow.json
name: reflection
description: A lyricist drafts, a coach critiques, the lyricist revises; goes on in a --thread.
inputs:
  request: {type: string, default: Write four lines of a song about the first snow., description: What to write or change}
  revisions: {type: integer, default: 2, minimum: 1, maximum: 10}
budget: {model_calls: 21, time: 15m}
prompts:
  lyricist: >-
    You are a lyricist. Reply with the complete lyrics and nothing else, in the language of the request.
    When you get notes, rewrite the lyrics so that they answer each note, and keep what works.
nodes:
  draft:
    history: lyricist
    system: "{{ prompts.lyricist }}"
    prompt: "{{ inputs.request }}"
  polish:
    loop:
      max: "{{ inputs.revisions }}"
      nodes:
        # Each has a history of its own, so each sees itself as the assistant and the other as the user.
        critique:
          history: coach
          system: >-
            You are a songwriting coach. Give at most three specific notes on imagery, rhythm and how well the lyrics
            meet the request, in the language of the request. Do not write lyrics yourself.
          prompt: |-
            The request: {{ inputs.request }}

            The lyrics:
            {{ previous.revision if previous else draft }}
        revision:
          history: lyricist
          system: "{{ prompts.lyricist }}"
          prompt: |-
            Notes from your coach:
            {{ critique }}

            Now write the revised lyrics.
