routing: {model: none}
operator_key: ${file:keys/operator}

credentials:
  shop: {bearer: "${file:keys/shop}"}

tools:
  query_order:
    description: Status and tracking number of one order or parcel. 查询订单状态和物流单号
    input: &order
      type: object
      properties: {order_id: {type: string, pattern: '^A\d+$'}}
      required: [order_id]
    http: {method: GET, url: "${file:shop.url}/orders/{order_id}", credential: shop}
  list_orders:
    description: Every order of the shop, with its customer, city and total. 列出全部订单
    http: {method: GET, url: "${file:shop.url}/orders", credential: shop}
  refund_order:
    description: Give a customer their money back for an order. 订单退款
    input: *order
    http: {method: POST, url: "${file:shop.url}/orders/{order_id}/refund", credential: shop}
  restock:
    description: Add units of a product to the warehouse. 商品补货入库
    input:
      type: object
      properties: {sku: {type: string}, units: {type: integer, minimum: 1}}
      required: [sku, units]
    http: {method: POST, url: "${file:shop.url}/stock/{sku}", credential: shop}
  stock_level:
    description: Units in stock for one product, such as kettle, teapot or cup. 查询商品库存
    input: {type: object, properties: {sku: {type: string}}, required: [sku]}
    sql: {url: "sqlite:///shop.db", query: "SELECT sku, units FROM stock WHERE sku = :sku"}

agents:
  support:
    grants:
      - tools: [query_order, refund_order]
        where: {order_id: {context: order_ids}}
      - tools: [stock_level]
  manager:
    key: ${file:keys/manager}
    grants:
      - tools: ["*"]
