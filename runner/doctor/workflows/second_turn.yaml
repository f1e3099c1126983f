name: doctor
nodes:
  first: {prompt: My name is Ada. Say hello in three words., history: chat}
  second: {prompt: "What is my name? Answer in one word.", history: chat}
