price: {input: 1, output: 5}
rules:
  - {when: {system: Answer in one word, last: "The capital of France?"}, unless: {system: grounding}, say: Paris}
  - say: '{"grounding": 20, "verification": 15, "reason": "It answered."}'
