name: doctor
tools:
  get_temperature: {workflow: ./temperature.yaml}
nodes:
  weather:
    prompt: Use the tool to get the temperature in Oslo. Then tell me the number.
    tools: [get_temperature]
    max_steps: 3
output:
  answer: "{{ weather }}"
  steps: "{{ meta.weather.steps }}"
