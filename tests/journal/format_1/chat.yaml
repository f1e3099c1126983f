name: chat
inputs: {say: string}
nodes:
  reply: {prompt: "{{ inputs.say }}", history: main}
