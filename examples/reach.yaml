# One registry for the three examples. Each agent sees only what it is granted.
store: memory
routing: {model: none}

sources:
  shop: {python: customer_service/shop.py, prefix: ""}
  ops: {python: operations/tools.py, prefix: ""}
  office: {python: reporting/tools.py, prefix: ""}

tools:
  top_products:
    description: Top products by sales in one month. 查询销量最高的产品
    input:
      type: object
      properties:
        month: {type: string, description: "Such as last month, this month, 上个月, 本月. Or YYYY-MM"}
        top: {type: integer, minimum: 1, description: How many of the top products. 前几名}
      required: [month, top]
    output:
      type: array
      items:
        type: object
        properties: {product: {type: string}, units: {type: integer}, revenue: {type: number}}
    sql:
      url: sqlite:///${REPORTING_FOLDER:-.}/sales.db
      query: |
        SELECT product, SUM(units) AS units, SUM(units * price) AS revenue FROM sales
        WHERE strftime('%Y-%m', day) = CASE
          WHEN :month IN ('last month', '上个月') THEN strftime('%Y-%m', 'now', 'start of month', '-1 month')
          WHEN :month IN ('this month', '本月') THEN strftime('%Y-%m', 'now')
          ELSE :month END
        GROUP BY product ORDER BY revenue DESC LIMIT :top

agents:
  support:
    grants:
      - tools: [list_orders]
        bind: {customer: {context: customer}}        # the model neither sees nor sets this
      - tools: [query_order, refund_order]
        where: {order_id: {context: order_ids}}      # any other order is refused
  log_analyst:
    grants:
      - tools: [search_logs, get_settings, config_agent]
  config_agent:
    grants:
      - tools: [get_settings, restart_service]
      - tools: [set_setting]
        where: {name: {context: tunable}}
  analyst:
    grants:
      - tools: [top_products, write_report, send_email]
