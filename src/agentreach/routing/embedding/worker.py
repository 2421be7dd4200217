"""The child process of `LocalEmbedder`, which holds the embedding model."""

import os
import signal
import sys
from contextlib import suppress

from msgspec import msgpack

from agentreach.routing.embedding.embedders import LENGTH_BYTES, framed


def serve(model: str) -> None:
    """Loads the model and writes its identity, then answers each text on standard input with the text's vector.

    Every answer is a pair of a value and an error message, and the process ends after the first error.
    """
    # Ctrl-C reaches the whole process group, and the parent decides what follows from it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a library prints must stay out of the answers.
    with os.fdopen(os.dup(1), "wb", buffering=0) as answers:
        os.dup2(2, 1)
        try:
            from agentreach.routing.embedding.files import model_files

            files = model_files(model)
            # The encoder is slow to import, so it is imported only once the files are known to exist.
            from agentreach.routing.embedding.encoder import Encoder

            encoder = Encoder(files)
            answers.write(framed((files.identity, None)))
            while length := int.from_bytes(sys.stdin.buffer.read(LENGTH_BYTES)):
                text = msgpack.decode(sys.stdin.buffer.read(length))
                answers.write(framed((encoder.encode(text).tobytes(), None)))
        except Exception as error:
            with suppress(BrokenPipeError):
                answers.write(framed((None, " ".join(f"{type(error).__name__}: {error}".split())[:400])))


if __name__ == "__main__":
    serve(sys.argv[1])
