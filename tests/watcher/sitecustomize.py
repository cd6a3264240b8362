"""With this folder on PYTHONPATH, each Python process notes its imports and connections in the file WATCHER_LOG.

It refuses whatever would leave this machine, so that a fault shows without another host ever being reached.
"""

import json
import os
import sys

LOG = os.environ["WATCHER_LOG"]
LOOPBACK = ("127.0.0.1", "::1", "localhost")
LIBRARIES = ("faiss", "torch", "onnxruntime")


def note(kind, subject):
    with open(LOG, "a") as log:
        log.write(json.dumps([os.getpid(), kind, subject]) + "\n")


def check_host(host):
    if host in LOOPBACK:
        note("loopback", host)
    elif host:
        note("refused", host)
        raise PermissionError(f"The test allows no connection to {host}")


def check_import(module):
    library = module.partition(".")[0]
    # ONNX Runtime's uploader is native code, whose connections no audit hook sees.
    if library == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
        note("refused", "ONNX Runtime's uploader")
        raise ImportError("The test allows no telemetry")
    if library in LIBRARIES and (os.getpid(), library) not in imported:
        imported.add((os.getpid(), library))
        note("import", library)


def watch(event, arguments):
    if event == "import":
        check_import(arguments[0])
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        check_host(arguments[0])
    elif event in ("socket.connect", "socket.sendto", "socket.sendmsg") and isinstance(arguments[1], tuple):
        check_host(arguments[1][0])


imported = set()
sys.addaudithook(watch)
