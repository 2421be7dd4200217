"""Results that a back end gives in pages: recognising a page, saying that it is one, and fetching the rest.

Paging through a result that Reach has already stored is a different job, which `results` does.

Reach recognises these, also in JSON that an MCP tool gives as text:

- a link to the next page, in a `Link` header, `next`, `links.next` or `@odata.nextLink`;
- a cursor in the body or a header with an argument for it, such as `next_cursor`, `nextPageToken`,
  `pageInfo.endCursor`, `X-Next-Cursor`, or `has_more` with `starting_after`;
- a page or offset argument, with `total`, `total_pages` or `X-Total-Count`. With no total, a join reads on to a short
  or empty page.

If nothing says whether page numbers start at 0 or 1, a join finds out with one more request. `paginate: false` turns
recognition off. Where the host gives `pages` and the model gives `_pages`, the lesser holds.

- Each page is a call. It passes the grants and rate limits, has the tool's timeout and its own audit row, and is
  charged to the request's budget. One approval covers a held read's pages, and its reason says how many.
- A link stays within the tool. Its parameters become arguments where the tool has them. Otherwise Reach follows the
  link only on the tool's own origin, at or beneath the tool's own path, and keeps the request's other parameters.
- A join that stops early is still a result. It has the rows so far, and a caveat with the cause and the call for the
  rest.
- The result has a page's shape. Lists that differ between pages are chained, and any other field is the last page's.

With `paginate.next_url`, a link may lead to any path of the origin.
"""
