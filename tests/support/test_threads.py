"""The pool and the locks under Ctrl-C and forks."""

import os
import signal

import pytest

from tests.test_confusion import python


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
def test_ctrl_c_waits_for_the_workers():
    code = """if True:
        import signal, threading, time
        from segscore.support.threads import run_on_pool
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        begun, ended = threading.Event(), threading.Event()
        def work():
            if threading.current_thread() is threading.main_thread():
                begun.wait()
                signal.setitimer(signal.ITIMER_REAL, 0.05)
            else:
                begun.set(), time.sleep(0.5), ended.set()
        try:
            run_on_pool(work, 2)
        except KeyboardInterrupt:
            print(ended.is_set())"""
    assert python(code) == "True\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_forking_while_another_thread_counts():
    code = """if True:
        import os, signal, threading, numpy, segscore
        segscore.set_num_threads(3)
        labels, counts = numpy.ones(1 << 23, "u1"), segscore.ConfusionMatrix(2)
        update = lambda: counts.update(truth=labels, pred=labels)
        update()
        threading.Thread(target=lambda: [update() for _ in iter(int, 1)], daemon=True).start()
        for _ in range(20):
            if not os.fork():
                signal.alarm(30)
                before = int(counts.matrix.sum())
                update()
                os._exit(before % labels.size != 0 or int(counts.matrix.sum()) != before + labels.size)
            print(os.wait()[1], end="")"""
    assert python(code) == "0" * 20
