"""The viewer's threads share one store."""

import threading
import time

from momentloc.store.reader import Store


def test_a_thread_that_changes_labels_can_list_videos_while_another_waits_to(footage_store):
    store = Store(footage_store)
    has_catalogue = threading.Event()
    counts = []

    def change():
        with store.changing_labels():
            has_catalogue.set()
            time.sleep(0.3)  # until the other thread is inside `videos`, waiting for the catalogue
            counts.append(len(store.videos))

    def read():
        has_catalogue.wait()
        counts.append(len(store.videos))

    threads = [threading.Thread(target=work, daemon=True) for work in (change, read)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(30)
    assert counts == [8, 8]
