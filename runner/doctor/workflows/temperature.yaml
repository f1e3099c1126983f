description: Returns the current temperature in a city.
inputs: {city: string}
nodes:
  temperature: {value: 17 degrees Celsius}
