# The config that the kept stores were written under.
routing: {model: none}
tools:
  orders:
    description: Recent orders
    effect: read
    mock: {data: [{id: A1, total: 20}, {id: A2, total: 35}]}
  note:
    description: Add a note to the account
    effect: write
    mock: {data: noted}
  refund:
    description: Refund one order
    effect: destructive
    input: {type: object, properties: {order: {type: string}}, required: [order]}
    mock: {data: refunded}
agents:
  support:
    grants:
      - tools: [orders, note, ping]
      - tools: [refund]
        where: {order: {context: order_ids}}
