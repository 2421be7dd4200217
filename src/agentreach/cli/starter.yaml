# Paths are relative to this file. ${NAME} reads the environment, and ${file:path} a file.
# Try it: reach call weather '{"city": "Oslo"}'

tools:
  weather:
    description: Today's forecast for one city
    effect: read
    input: {type: object, properties: {city: {type: string}}, required: [city]}
    mock: {data: {sky: clear, celsius: 18}}

  # query_order:
  #   description: Status and tracking number of one order
  #   input: {type: object, properties: {order_id: {type: string}}, required: [order_id]}
  #   http: {method: GET, url: "https://shop.example/orders/{order_id}", credential: shop}

# credentials:
#   shop: {bearer: "${SHOP_TOKEN}"}

# Each source yields many tools, named <source>_<tool>.
# sources:
#   files: {mcp: {command: [npx, "@modelcontextprotocol/server-filesystem", docs]}}
#   billing: {openapi: {spec: billing.yaml, credential: shop}}

# Over HTTP each agent has a key, and may call only what it is granted.
# agents:
#   support:
#     key: ${SUPPORT_KEY}
#     grants:
#       - tools: [weather, query_order]
