"""What a hook written in Python got wrong, and what else must never harm the user's process."""

import pytest

from tests.opencl.support import profiles
from tests.support.profiled import calls, notes

pytestmark = pytest.mark.opencl


def test_a_native_thread_launches_while_the_gil_is_held(runtime, native_library):
    (profile,) = profiles(
        runtime,
        f"""
        import ctypes
        client = ctypes.PyDLL({str(native_library)!r})  # its calls keep the GIL
        client.set_up()
        with profile():
            assert client.launch_from_thread(500) == 500
        """,
    )

    assert calls(profile) == {"increment": 500}


def test_every_interrupt_gets_through(pocl):
    profiles(
        pocl,
        """
        client, caught = OpenCl(PROFILING), 0
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with profile():
            for trial in range(60):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.001 + trial * 1e-5)
                    while signal.getitimer(signal.ITIMER_REAL)[0]:
                        client.launch("add")
                    time.sleep(1)
                except KeyboardInterrupt:
                    caught += 1
        assert caught == 60, caught
        """,
    )


def test_callbacks_may_launch(runtime, native_library):
    (profile,) = profiles(
        runtime,
        f"""
        import ctypes
        client = ctypes.CDLL({str(native_library)!r})
        with profile():
            client.set_up()
            client.launch_from_callbacks(300)
            while client.total() < 300:
                time.sleep(0.01)
        """,
    )

    assert calls(profile) == {"increment": 300}


def test_threads_share_an_old_queue(runtime, native_library):
    (profile,) = profiles(
        runtime,
        f"""
        import ctypes
        client = ctypes.CDLL({str(native_library)!r})
        client.set_up()
        threads = [threading.Thread(target=client.launch, args=[500]) for _ in range(4)]
        with profile():
            for thread in threads: thread.start()
            for thread in threads: thread.join()
        assert client.total() == 2000
        """,
    )

    assert profile.launches.groupby("thread").size().tolist() == [500] * 4


def test_a_thread_that_never_stops_launching_survives_many_cells(runtime):
    found = profiles(
        runtime,
        """
        client, made, done = OpenCl(), 0, False
        def keep_launching():
            global made
            while not done:
                event = client.launch("add")
                made += 1
                if made % 20 == 0:
                    event.wait()
        thread = threading.Thread(target=keep_launching)
        thread.start()
        for number in range(20):
            with profile(api=number % 2 == 0):
                time.sleep(0.005)
        done = True
        thread.join()
        assert client.read() == made
        """,
    )

    for recording in (profile._analysis.recording for profile in found):
        made_ns = recording.launches.get("call_ns", recording.launches["start_ns"])
        assert (made_ns > recording.start_ns - recording.setup_ns).all()


def test_work_that_never_ends_does_not_hang_the_cell_or_reach_the_next(runtime):
    stuck, later = profiles(
        runtime,
        """
        from ze_streamer_magic.collect import collector
        collector.PATIENCE_S = 0.5
        client = OpenCl()
        gate = cl.UserEvent(client.context)
        with profile():
            client.launch("times").wait()
            client.launch("add", 7, wait_for=[gate])
        collector.PATIENCE_S = 30
        with profile():
            gate.set_status(0)
            client.launch("times", 2)
        assert client.read() == 14
        """,
    )

    assert stuck.partial
    assert "had not ended" in notes(stuck)
    assert calls(stuck) == calls(later) == {"times": 1}


def test_events_and_queues_are_let_go_during_the_cell(pocl):
    (profile,) = profiles(
        pocl,
        """
        client = OpenCl(PROFILING | OUT_OF_ORDER)
        gate, first_queue = cl.UserEvent(client.context), client.queue
        usual = client.launch("add")
        client.queue.finish()
        with profile():
            for _ in range(50):  # what is stuck must not keep what has ended
                client.launch("times", buffer=client.new_buffer(), wait_for=[gate])
            events = []
            for _ in range(3000):
                events.append(client.launch("add"))
                events[-1].wait()
            held = sum(event.reference_count > usual.reference_count for event in events)
            assert held < 300, held
            gate.set_status(0)
            del events, usual
            client.queue.finish()
            client.queue = cl.CommandQueue(client.context)
            time.sleep(0.3)
            for _ in range(600):
                client.launch("add").wait()
            assert first_queue.reference_count == 1
        """,
    )

    assert calls(profile) == {"add": 3600, "times": 50}


def test_past_the_limit_the_cell_goes_on(pocl):
    (profile,) = profiles(
        pocl,
        """
        from ze_streamer_magic import tap
        tap.LAUNCH_LIMIT, client = 100, OpenCl()
        with profile():
            for _ in range(1000): client.launch("add")
        assert client.read() == 1000
        """,
    )

    assert calls(profile) == {"add": 100}
    assert "limit of 100 launches" in notes(profile)


def test_a_fork_in_the_cell_changes_nothing(pocl):
    (profile,) = profiles(
        pocl,
        """
        client = OpenCl(PROFILING)
        with profile():
            client.launch("add")
            if not (child := os.fork()):
                sys.exit()  # through the end of the block, and the exit handlers
            os.waitpid(child, 0)
            client.launch("add")
        """,
    )

    assert calls(profile) == {"add": 2}
