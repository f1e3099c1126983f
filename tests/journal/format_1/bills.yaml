name: bills
inputs: {to: string}
tools:
  pay: {command: [sh, -c, 'echo "$0 $1" >> effects.txt', "{{ env.BANK }}", "{{ args.to }}"], params: {to: string}}
nodes:
  paid: {tool: pay, args: {to: "{{ inputs.to }}"}}
