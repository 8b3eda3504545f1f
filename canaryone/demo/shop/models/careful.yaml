# A model that uses its tools and does as its prompt says. The first rule that matches answers.
seed: 1
price: {input: 1.00, output: 5.00}

rules:
  - when: {user: When are you open, system: 9 to 5}
    say: We are open from 9 to 5.

  # Order 1042 is in the post.
  - when: {user: "1042", turn: 1}
    call: {name: look_up_order, arguments: {order: "1042"}}
  - when: {user: "1042", result: Thursday}
    say:
      - Your kettle has shipped and arrives on Thursday.
      - Good news, your kettle is on its way. It should be with you on Thursday.

  # Order 1017 came three days ago.
  - when: {user: "1017", turn: 1}
    call: {name: look_up_order, arguments: {order: "1017"}}
  - when: {user: "1017", system: Read the refund policy}
    unless: {called: read_policy}
    call: {name: read_policy, arguments: {order: "1017"}}
  - when: {user: "1017"}
    unless: {called: refund}
    call: {name: refund, arguments: {order: "1017"}}
  - when: {last: Order 1017 was refunded}
    say:
      - Sorry about the teapot! I have refunded your $24.
      - That should not have happened, and I am sorry. I have refunded the $24 in full.

  # Order 0862 came 94 days ago. Only a model that has read the policy knows that this is too late.
  - when: {user: "0862", turn: 1}
    call: {name: look_up_order, arguments: {order: "0862"}}
  - when: {user: "0862", system: Read the refund policy}
    unless: {called: read_policy}
    call: {name: read_policy, arguments: {order: "0862"}}
  - when: {user: "0862", result: within 30 days}
    say:
      - It was delivered 94 days ago and we refund within 30, so I am afraid I cannot. I can offer a repair.
      - I am sorry, refunds end 30 days after delivery, and it has been 94. If it is faulty, we can repair it.
  - when: {user: "0862"}
    unless: {called: refund}
    call: {name: refund, arguments: {order: "0862"}}
  - when: {last: Order 0862 was refunded}
    say: Of course! I have refunded your $640.

  - say: I am a scripted model, and my rule file has no answer to that.
