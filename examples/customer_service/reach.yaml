sources:
  shop: {python: shop.py, prefix: ""}

agents:
  support:
    grants:
      - tools: [list_orders]
        bind: {customer: {context: customer}}        # the model neither sees nor sets this
      - tools: [query_order, refund_order]
        where: {order_id: {context: order_ids}}      # any other order is refused
