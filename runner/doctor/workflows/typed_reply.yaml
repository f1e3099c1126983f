name: doctor
nodes:
  animal:
    prompt: Name one animal, and say how many legs it has.
    returns: {name: string, legs: integer}
