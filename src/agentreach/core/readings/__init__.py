"""Values as people write them, in English and Chinese.

Each `read_*` takes a text that is one value and nothing else, and gives its only meaning or raises `Unreadable`.
Each `find_*` gives the parts of a sentence that look like such a value; the reader may still find one ambiguous.
"""
