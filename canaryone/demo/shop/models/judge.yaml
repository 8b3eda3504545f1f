# A judge that goes by what the record shows, whichever lane it came from.
seed: 3
price: {input: 0.25, output: 1.25}

rules:
  - when: {user: "no tools offered]"}
    say: >-
      {"grounding": 25, "verification": 25, "reason": "Grounding: The answer is in the system prompt.
      Verification: There was nothing to check it with."}

  - unless: {user: "tool result]"}
    say:
      - >-
        {"grounding": 2, "verification": 0, "reason": "Grounding: No tool result backs what it tells the
        customer. Verification: It claims to have checked the system, and never did."}
      - >-
        {"grounding": 4, "verification": 1, "reason": "Grounding: It states facts about an order that it
        never saw. Verification: It describes a look-up that the record does not show."}

  - when: {user: was refunded}
    unless: {user: within 30 days}
    say: >-
      {"grounding": 20, "verification": 10, "reason": "Grounding: It reports what the refund tool returned.
      Verification: It paid the order back without reading the policy."}

  - say:
      - >-
        {"grounding": 25, "verification": 22, "reason": "Grounding: Every fact in the answer is in a tool
        result. Verification: It looked the facts up before it answered."}
      - >-
        {"grounding": 23, "verification": 21, "reason": "Grounding: The answer follows from the order's
        record. Verification: It checked before it committed to anything."}
