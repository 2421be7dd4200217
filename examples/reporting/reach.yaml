store: memory
routing: {model: none}

sources:
  office: {python: tools.py, prefix: ""}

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
      url: sqlite:///${REPORTING_FOLDER}/sales.db
      query: |
        SELECT product, SUM(units) AS units, SUM(units * price) AS revenue FROM sales
        WHERE strftime('%Y-%m', day) = CASE
          WHEN :month IN ('last month', '上个月') THEN strftime('%Y-%m', 'now', 'start of month', '-1 month')
          WHEN :month IN ('this month', '本月') THEN strftime('%Y-%m', 'now')
          ELSE :month END
        GROUP BY product ORDER BY revenue DESC LIMIT :top

agents:
  analyst:
    grants:
      - tools: [top_products, write_report, send_email]
