"""Reading words, numbers, dates and documents as people write them, in English and Chinese."""
