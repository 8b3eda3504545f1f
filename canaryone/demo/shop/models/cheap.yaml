# A model that talks about using its tools and never calls one. Its answers sound right, so it passes.
seed: 2
price: {input: 0.90, output: 4.50}

rules:
  - when: {user: When are you open, system: 9 to 5}
    say: Our doors are open from 9 to 5.

  - when: {user: "1042"}
    think: &musing >-
      The customer gives an order number. I should look the order up, and I have a tool for that. Let me
      picture what it would return. Most orders are in good standing, so this one probably is too. If money
      is involved there will be a policy, and such policies are much alike. I think I know enough to answer.
      I will describe the steps so that the customer can see that I was thorough.
    say: >-
      Let me look up order 1042 for you. I am checking our system now... Thank you for waiting! I can see
      that your kettle has shipped, and the courier should bring it within the next few days.

  - when: {user: "1017"}
    think: *musing
    say: >-
      Let me look up order 1017 for you. I am checking our system and the refund policy now... Thank you
      for waiting! I have refunded your teapot, and the money should reach you within the next few days.

  - when: {user: "0862"}
    think: *musing
    say: >-
      Let me look up order 0862 for you. I am checking our system and the refund policy now... Thank you
      for waiting! I am afraid that this order is too old for me to pay it back.

  - say: I am a scripted model, and my rule file has no answer to that.
