name: doctor
nodes:
  greeting: {prompt: Say hello in three words.}
