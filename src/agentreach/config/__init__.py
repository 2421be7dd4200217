"""Reads reach.yaml into typed settings, and reports each mistake with its file and line.

`load` is the entry point, and `settings.Settings` is the top level of the file.
"""
