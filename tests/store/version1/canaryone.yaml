lanes:
  main: {route: sim, model: rules.yaml}
judge: {route: sim, model: rules.yaml}
tasks:
  - {name: capital, ask: "The capital of France?", system_file: system.md, verify: [contains: Paris], runs: 5}
