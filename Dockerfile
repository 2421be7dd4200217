FROM python:3.14-slim

ARG EXTRAS=all
RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir "/source[${EXTRAS}]" \
    && useradd --create-home reach \
    && install -d -o reach /etc/reach /etc/reach/.reach

USER reach
WORKDIR /etc/reach
EXPOSE 8787
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8787/readyz', timeout=5)"]
ENTRYPOINT ["reach"]
CMD ["serve", "--host", "0.0.0.0"]
