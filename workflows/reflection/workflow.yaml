# yaml-language-server: $schema=../../schemas/workflow.json
name: reflection
description: A lyricist drafts, a coach critiques, and the lyricist revises; continue with --thread.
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
        # The two roles have separate histories, so each sees itself as the assistant and the other as the user.
        critique:
          history: coach
          system: >-
            You are a songwriting coach. Give at most three specific notes on imagery, rhythm and how well the lyrics
            meet the request, in the language of the request. Do not write lyrics yourself.
          # Without an example, a small model repeats the lyrics instead of giving notes.
          examples:
            - user: |-
                The request: Write two lines about the sea.

                The lyrics:
                The sea is big, the sea is blue,
                I stand here and I think of you.

                What should the lyricist change?
              assistant: |-
                - "The sea is big" is vague. Show the waves, or the taste of salt.
                - "I think of you" is a cliché. Name one memory instead.
          prompt: |-
            The request: {{ inputs.request }}

            The lyrics:
            {{ previous.revision if previous else draft }}

            What should the lyricist change?
        revision:
          history: lyricist
          system: "{{ prompts.lyricist }}"
          prompt: |-
            Notes from your coach:
            {{ critique }}

            Now write a new, different version that follows the notes.
