"""Results that a back end gives in pages: recognising a page, saying that it is one, and fetching the rest.

Paging through a result that Reach has already stored is a different job, which `results` does.
"""
