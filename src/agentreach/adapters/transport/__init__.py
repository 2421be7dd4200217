"""Sends HTTP requests and reads their replies. The HTTP adapters and the OAuth2 credential both build on this."""
